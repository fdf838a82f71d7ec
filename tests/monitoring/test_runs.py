"""What a daemon remembers of its runs, through their endings and its own restarts."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import gymnasium
import numpy as np
import pytest

import envserver
from benchmarks.faults import low_port
from envserver.broker.records import history_path
from envserver_client.system.machine import user_name
from tests.daemons import Daemon, run, wait_until
from tests.watching import AWKWARD_NAME, pool_named

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def charts(daemon, status):
    return daemon.ask("charts", run=status["run"])


def play(envs, steps):
    """Returns each env's scores."""
    envs.action_space.seed(0)
    scores = [[] for _ in range(envs.num_envs)]
    for _ in range(steps):
        info = envs.step(envs.action_space.sample())[-1]
        for env in np.flatnonzero(info.get("_game_score", [])):
            scores[env].append(info["game_score"][env])
    return scores


LEARNER = """
import os, sys, envserver
options = {"name": sys.argv[2], "max_episode_frames": 100, "num_workers": 1}
envs = envserver.connect(sys.argv[1], "Breakout", 2, **options)
envs.reset(seed=0)
for _ in range(60):
    envs.step([1, 1])
"""
ENDINGS = {
    "finishes": ("envs.close()", "closed", None),
    "forgets": ("", "closed", None),
    "exits": ("with envs: sys.exit(0)", "closed", None),
    "interrupted": ("with envs: raise KeyboardInterrupt", "closed", None),
    "raises": ("1 / 0", "failed", "ZeroDivisionError: division by zero"),
    "raises within": (
        "with envs: raise ValueError('\\udc80' + 'é' * 9000)",
        "failed",
        "ValueError: ?éé",
    ),
    "raises past": ("try: {}['x']\nfinally: envs.close()", "failed", "KeyError: 'x'"),
    "killed": ("os.kill(os.getpid(), 9)", "lost", "It lost its lease"),
}


def test_a_run_stays_however_it_ends_and_survives_a_restart(tmp_path):
    with open(tmp_path / "log", "w") as log, Daemon("--lease", 3, stderr=log) as daemon:
        for name, (code, _, _) in ENDINGS.items():
            subprocess.run(
                [sys.executable, "-c", LEARNER + code, daemon.address, name], capture_output=True
            )
        wait_until(lambda: len(daemon.status()["ended"]) == len(ENDINGS))
        ended = daemon.status()["ended"]
        shown = run("status", daemon.address, env={**os.environ, "COLUMNS": "200"}).stdout
    assert [each["name"] for each in ended] == list(ENDINGS)[::-1]
    for each in ended:
        _, reason, error = ENDINGS[each["name"]]
        assert (each["reason"], each["steps"], each["per_game"]["Breakout"]["games"]) == (
            reason,
            120,
            4,
        )
        assert each["error"].startswith(error) if error else each["error"] is None
        assert each["started_at"] < each["ended_at"] < time.time()
    assert all(
        words in shown for words in ("raises past  failed at", "KeyError: 'x'", "killed  lost at")
    )
    assert (
        f"('raises') of {user_name()!r} has failed after 120 steps"
        in (tmp_path / "log").read_text()
    )
    with Daemon() as daemon, Daemon() as neighbour:
        assert (daemon.status()["ended"], neighbour.status()["ended"]) == (ended, [])
        assert sum(point[2] for point in charts(daemon, ended[0])["scores"]["Breakout"]) == 4
    assert history_path().stat().st_mode & 0o077 == 0


def test_an_ended_run_has_a_pools_keys_and_a_dead_worker_fails_it():
    with Daemon() as daemon:
        with envserver.connect(daemon.address, "Pong", name=AWKWARD_NAME, recover=False) as envs:
            live = pool_named(daemon, AWKWARD_NAME)
            os.kill(live["workers"][0]["pid"], signal.SIGKILL)
            with pytest.raises(envserver.EnvServerError):
                envs.reset()
        (ended,) = daemon.status()["ended"]
        assert "\x1b" not in run("status", daemon.address).stdout
    assert ended.keys() == live.keys() | {"reason", "error", "ended_at"}
    assert (ended["name"], ended["reason"], "SIGKILL" in ended["error"]) == (
        AWKWARD_NAME,
        "failed",
        True,
    )


@pytest.mark.parametrize("stop", [Daemon.close, Daemon.kill])
def test_a_run_goes_on_across_a_restart_and_a_new_worker(stop):
    options = {"name": "run", "total_steps": 4000, "max_episode_frames": 200, "num_workers": 2}
    with (
        Daemon("--port", low_port(), "--max-workers", 3) as first,
        envserver.connect(first.address, "Breakout", 4, **options) as envs,
    ):
        envs.reset(seed=0)
        games = sum(map(len, play(envs, 490)))
        key = pool_named(first, "run")["run"]
        before = pool_named(first, "run")
        stop(first)
        with Daemon("--port", first.port, "--strict-port", "--max-workers", 3) as second:
            (lost,) = second.status()["ended"]
            assert (lost["error"], lost["games"]) == ("The daemon stopped.", games)
            assert lost["score"] == pytest.approx(before["score"])
            assert sum(point[2] for point in charts(second, lost)["scores"]["Breakout"]) == games
            games += sum(map(len, play(envs, 10)))
            after = pool_named(second, "run")
            assert (before["progress"], after["progress"], second.status()["ended"]) == (
                0.49,
                0.5,
                [],
            )
            assert (after["run"], after["started_at"]) == (key, before["started_at"])
            os.kill(after["workers"][1]["pid"], signal.SIGKILL)
            games += sum(map(len, play(envs, 500)))
            envs.close()
            (ended,) = second.status()["ended"]
            assert (ended["progress"], ended["steps"], ended["reason"]) == (1, 4000, "closed")
            assert ended["games"] == games
            assert charts(second, ended)["scores"]["Breakout"][0][1] <= 1960
            assert [
                "went on" in ended["events"][0]["text"],
                "SIGKILL" in ended["events"][1]["text"],
            ] == [True] * 2
    assert list(history_path().parent.iterdir()) == [history_path()]


def test_scores_are_for_each_game_and_for_any_env():
    games = ["Pong", "Breakout", "Seaquest", "Breakout"]
    with Daemon("--allow-pickle") as daemon:
        with envserver.connect(daemon.address, games, name="mixed", max_episode_frames=800) as envs:
            envs.reset(seed=0)
            scores = play(envs, 450)
            found = pool_named(daemon, "mixed")["per_game"]
            assert "4 envs in all" in run("status", daemon.address).stdout
        expected = {"Pong": scores[0], "Breakout": scores[1] + scores[3], "Seaquest": scores[2]}
        assert {
            name: (each["envs"], each["games"], each["score"]["mean"])
            for name, each in found.items()
        } == {
            name: (games.count(name), len(theirs), np.mean(theirs))
            for name, theirs in expected.items()
        }
        with envserver.connect(daemon.address, "Pendulum-v1", 2, name="other") as envs:
            counted = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
            counted.reset(seed=0)
            play(counted, 450)
            (pendulum,) = pool_named(daemon, "other")["per_game"].values()
        assert (pendulum["games"], pendulum["score"]["mean"]) == (
            4,
            pytest.approx(np.mean(counted.return_queue)),
        )


@pytest.mark.parametrize(
    "spoil", [lambda path: path.mkdir(), lambda path: path.write_text("junk" * 500)]
)
def test_a_history_that_cannot_be_written_costs_one_warning(tmp_path, spoil):
    history_path().parent.mkdir(parents=True)
    spoil(history_path())
    with open(tmp_path / "log", "w") as log, Daemon(stderr=log) as daemon:
        for _ in range(2):
            envserver.connect(daemon.address, "Pong").close()
        assert len(daemon.status()["ended"]) == 2
    assert (tmp_path / "log").read_text().count("WARNING") == 1


def test_the_loop_goes_on_under_a_lock_and_what_ended_under_it_is_kept():
    with Daemon() as daemon:
        envserver.connect(daemon.address, "Pong", name="earlier").close()
        envs = envserver.connect(daemon.address, "Pong", name="under the lock")
        with closing(sqlite3.connect(history_path(), 60, isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            envs.close()
            ended = daemon.status()["ended"]
            daemon.close()
    assert [(each["name"], each["reason"]) for each in ended] == [
        ("under the lock", "closed"),
        ("earlier", "closed"),
    ]
    with Daemon() as daemon:
        assert daemon.status()["ended"] == ended
