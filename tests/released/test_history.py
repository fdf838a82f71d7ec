"""The history files of earlier releases open whole."""

import json
import shutil
from pathlib import Path

import pytest

from envserver.broker.operator import connect_as_operator
from envserver.broker.records import history_path
from tests.daemons import Daemon

FOLDER = Path(__file__).parent / "history0"


@pytest.mark.parametrize("ending", ["stopped", "killed"])
def test_a_daemon_shows_the_runs_and_charts_of_the_first_schema(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    history_path().parent.mkdir()
    for file in (FOLDER / ending).iterdir():
        shutil.copy(file, history_path().with_suffix(file.suffix))
    expected = json.loads((FOLDER / "expected.json").read_text())
    assert [run["reason"] for run in expected["ended"]] == ["lost", "failed", "closed"]
    for _ in range(2):  # the second daemon reads what the first has made of the file
        with (
            Daemon("--log-file", tmp_path / "log") as daemon,
            connect_as_operator(daemon.address) as operator,
        ):
            assert operator.ask("status")["ended"] == [
                {"owner": None, "idle": 0, **run} for run in expected["ended"]
            ]
            for run, charts in expected["charts"].items():
                assert operator.ask("charts", run=run) == charts
    assert "WARNING" not in (tmp_path / "log").read_text()
