"""A daemon's life, by its commands."""

import json
import signal
import subprocess
from pathlib import Path

import pytest

import envserver
from tests.daemons import Daemon, is_gone, run


@pytest.mark.slow
def test_start_bench_status_stop(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    started = run("start", "--port", 0)
    address = started.stdout.splitlines()[-1]
    try:
        bench = run(
            "bench", "Pong", "--address", address, "--num-envs", 2, "--seconds", 0.2, "--json"
        )
        measured = json.loads(bench.stdout)
        assert measured["steps_per_second"] == pytest.approx(
            measured["steps"] / measured["seconds"]
        )
        envs = envserver.connect(address, "Breakout", 3, num_workers=1)
        envs.reset()
        envs.step([0, 0, 0])
        status = json.loads(run("status", "--json").stdout)
    finally:
        stopped = run("stop")
    envs.close()
    (pool,) = status["pools"]
    (worker,) = pool["workers"]
    assert (pool["env_id"], pool["steps"]) == ("Breakout", 3)
    assert worker["port"] in status["ports"]
    assert status["steps"] > measured["steps"] > 0
    assert stopped.returncode == 0
    assert is_gone(status["pid"])
    assert is_gone(worker["pid"])
    log, history = sorted((tmp_path / "envserver").iterdir(), key=lambda path: path.suffix)
    assert history.suffix == ".sqlite3"
    assert log == Path(started.stderr.split()[-1])
    assert "Stopped" in log.read_text()
    again = run("stop", address)
    assert again.returncode != 0
    assert "Nothing is listening" in again.stderr


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_it_cleanly(number):
    with (
        Daemon(stderr=subprocess.PIPE) as daemon,
        envserver.connect(daemon.address, "Pong") as envs,
    ):
        daemon.process.send_signal(number)
        log = daemon.process.communicate(timeout=30)[1]
        assert daemon.process.returncode == 0
        assert "Traceback" not in log
        assert is_gone(envs.stats()["workers"][0]["pid"])


def test_games():
    lines = run("games").stdout.splitlines()
    assert len(lines) == 1 + 104
    pong = next(line.split() for line in lines if line.startswith("Pong "))
    assert pong == ["Pong", "6", "native", "0-3", "0-1"]
