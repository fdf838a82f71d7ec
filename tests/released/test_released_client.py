"""The client of the first release works with today's daemon."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "a2d65ef"
HERE = Path(__file__).parent
REPOSITORY = HERE.parents[1]


def extract_client(folder):
    command = ["git", "-C", REPOSITORY, "archive", RELEASE, "clients"]
    archive = subprocess.run(command, capture_output=True)
    if archive.returncode:
        pytest.fail(
            f"This test takes the released client from commit {RELEASE}, so it needs a clone with "
            f"its whole history (try `git fetch --unshallow`). {archive.stderr.decode()}"
        )
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "clients"


def run_session(clients, daemon, folder):
    """The digests that the client in the folder `clients` gets."""
    command = [sys.executable, HERE / "session.py", daemon.address, folder]
    environ = {**os.environ, "PYTHONPATH": str(clients)}
    report = json.loads(subprocess.check_output(command, env=environ, cwd=folder))
    assert all(Path(file).is_relative_to(clients) for file in report["files"]), report["files"]
    return report["parts"]


def test_the_released_client_gets_what_todays_client_gets(daemon, tmp_path):
    released = run_session(extract_client(tmp_path), daemon, tmp_path)
    assert released == run_session(REPOSITORY / "clients", daemon, tmp_path)
    assert released["NextStep"]["steps"] != released["SameStep"]["steps"]
