import subprocess
import sys

import pytest

from benchmarks import soak
from tests.sampling import every_other_run


@pytest.mark.slow
@every_other_run(0)
def test_a_short_soak_is_flat_and_leaves_nothing(tmp_path, monkeypatch):
    """The second round may add 4 MB, which is 21 bytes for each of its steps."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    lines, load = [], soak.Load(steps=384_000, pools=4, rounds=2)
    assert soak.run(load, state=tmp_path, say=lines.append) == []
    assert lines[-1].startswith("384000 steps, 4 pools")


@pytest.mark.long
def test_a_short_soak_in_process_is_flat():
    """In a new process, where no other test's memory is counted."""
    load = "--steps", "600000", "--pools", "40", "--rounds", "2"
    command = sys.executable, "-m", "benchmarks.soak", "--in-process", *load
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "40 pools" in done.stdout
