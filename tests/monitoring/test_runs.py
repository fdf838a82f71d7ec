"""What a daemon remembers of its runs, through their endings and its own restarts."""

import logging
import os
import signal
import subprocess
import sys
import time

import gymnasium
import numpy as np
import pytest

import envserver
from benchmarks.faults import low_port
from envserver.broker.operator import connect_as_operator
from envserver.broker.records import history_path
from envserver.monitoring import history
from envserver.monitoring.history import History, SavedRun
from tests.daemons import Daemon, run, wait_until
from tests.watching import AWKWARD_NAME, pool_named


@pytest.fixture(autouse=True)
def _own_state_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


def charts(daemon, status):
    with connect_as_operator(daemon.address) as operator:
        return operator.ask("charts", run=status["run"])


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
    assert "('raises') has failed after 120 steps" in (tmp_path / "log").read_text()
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
        games = sum(map(len, play(envs, 480)))
        saved = History(history_path(), "reader", lambda owner: True)
        key = pool_named(first, "run")["run"]
        wait_until(lambda: saved.find(key).summary["steps"] == 1920)
        saved.close()
        games += sum(map(len, play(envs, 10)))
        before = pool_named(first, "run")
        points = charts(first, before)["scores"]["Breakout"]
        stop(first)
        with Daemon("--port", first.port, "--strict-port", "--max-workers", 3) as second:
            assert second.status()["ended"][0]["error"] == "The daemon stopped."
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
            # A killed daemon loses the games of its last two seconds.
            assert games - (4 if stop is Daemon.kill else 0) <= ended["games"] <= games
            assert charts(second, ended)["scores"]["Breakout"][0][0] <= points[-1][0]
            assert [
                "went on" in ended["events"][0]["text"],
                "SIGKILL" in ended["events"][1]["text"],
            ] == [True] * 2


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


def saved_run(number):
    return SavedRun({"run": str(number), "ended_at": number}, {})


def test_the_history_is_bounded_and_a_full_disk_is_one_warning(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(history, "MOST_RUNS", 5)
    runs = History(tmp_path / "history")
    runs.save(saved_run(0), is_open=True)
    for number in range(1, 9):
        runs.save(saved_run(number), is_open=False)
    assert ([each["run"] for each in runs.ended(1, 9)], runs.count_ended()) == (list("7654"), 5)
    assert runs.find("0") == saved_run(0)
    runs._database.execute("PRAGMA max_page_count = 1")
    for number in (10, 11):
        runs.save(saved_run(number)._replace(state={"large": "x" * 99_999}), is_open=False)
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert runs.ended(0, 1)[0]["run"] == "11"
    runs.close()
