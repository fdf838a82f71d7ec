"""Coverage-guided fuzzing, by hand: `python -m tests.protocol.fuzz TARGET -max_total_time=60`.

It needs `pip install atheris`. Other flags go to libFuzzer.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["envserver", "envserver_client"]):
    from tests.protocol import targets


def main():
    program, name, *flags = sys.argv
    corpus = Path(tempfile.gettempdir()) / f"envserver-corpus-{name}"
    corpus.mkdir(exist_ok=True)
    for number, sample in enumerate(targets.samples(name)):
        (corpus / f"sample-{number}").write_bytes(sample)
    flags = ["-timeout=10", "-rss_limit_mb=1024", f"-artifact_prefix={corpus}-", *flags]
    atheris.Setup([program, *flags, str(corpus)], partial(targets.run, name))
    atheris.Fuzz()


if __name__ == "__main__":
    main()
