"""Samples of slow tests' cases. Each run takes other cases, and TEST_SAMPLE=N takes the same."""

import os
import random

import pytest

# xdist's workers inherit the variable, and so all collect the same tests.
SAMPLE = int(os.environ.get("TEST_SAMPLE") or random.SystemRandom().randrange(100_000))
os.environ["TEST_SAMPLE"] = str(SAMPLE)


def sampled(cases, every, name=str):
    """Parameters of which a run takes one in `every`. The rest are marked `long`."""
    return [
        pytest.param(case, id=name(case), marks=pytest.mark.long if index % every else ())
        for index, case in enumerate(cases, SAMPLE)
    ]


def every_other_run(turn):
    """For a slow test with one case. It is marked `long` in the runs that leave it out."""
    return pytest.mark.long if (SAMPLE + turn) % 2 else lambda test: test
