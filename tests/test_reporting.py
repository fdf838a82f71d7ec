"""The suite's own samples, and its check of skips, in real runs of pytest."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests import sampling

TESTS = """
import pytest
from tests.sampling import sampled

@pytest.mark.parametrize("case", sampled(range(4), 4))
def test_sampled(case):
    pass

def test_expected():
    pytest.skip("needs `make test-arm`")

def test_unexpected():
    pytest.importorskip("not_installed")
"""


def run_pytest(folder, *flags, **variables):
    (folder / "test_planted.py").write_text(TESTS)
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TEST_", "PYTEST_"))
    }
    plugins = "--disable-plugin-autoload", "-p", "xdist.plugin", "-p", "tests.reporting"
    return subprocess.run(
        [sys.executable, "-m", "pytest", *plugins, "-v", "-m", "not long", *flags],
        cwd=folder,
        env={**inherited, "PYTHONPATH": str(Path(__file__).parents[1]), **variables},
        capture_output=True,
        text=True,
    )


def test_the_samples_take_each_case_in_turn(monkeypatch):
    taken = []
    for sample in range(40, 44):
        monkeypatch.setattr(sampling, "SAMPLE", sample)
        taken += [each.values[0] for each in sampling.sampled(range(10), 4) if not each.marks]
    assert sorted(taken) == list(range(10))


@pytest.mark.slow
def test_the_workers_take_the_sample_that_is_printed(tmp_path):
    first = run_pytest(tmp_path, "-n", "2")
    assert first.returncode == 0, first.stdout
    sample = int(re.search(r"TEST_SAMPLE=(\d+)", first.stdout)[1])
    again = run_pytest(tmp_path, TEST_SAMPLE=str(sample))
    for run in first, again:
        assert set(re.findall(r"test_sampled\[(\d)\]", run.stdout)) == {str(-sample % 4)}


@pytest.mark.slow
def test_an_unexpected_skip_of_a_test_or_a_file_fails_a_strict_run(tmp_path):
    assert run_pytest(tmp_path, "-k", "not unexpected", TEST_STRICT_SKIPS="1").returncode == 0
    (tmp_path / "test_file.py").write_text("import pytest; pytest.importorskip('not_installed')")
    run = run_pytest(tmp_path, "-n", "2", TEST_STRICT_SKIPS="1")
    named = set(re.findall(r"UNEXPECTED SKIP (\S+):", run.stdout))
    assert (run.returncode, named) == (1, {"test_file.py", "test_planted.py::test_unexpected"})
