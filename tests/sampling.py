import pytest


def sampled(cases, every, name=str):
    """Parameters of which the usual runs take only a sample. The rest are marked `long`."""
    return [
        pytest.param(case, id=name(case), marks=pytest.mark.long if index % every else ())
        for index, case in enumerate(cases)
    ]
