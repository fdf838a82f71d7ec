"""Each example runs, briefly."""

import csv
import re
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "clients" / "examples"


def run(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    return done


def test_the_random_agent_starts_its_own_server():
    printed = run("random_agent.py", "Breakout", "--num-envs", 1, "--games", 3).stdout
    assert 0 <= float(re.match(r"Breakout: 3 games, mean ([\d.]+),", printed)[1]) < 6


@pytest.mark.heavy
def test_ppo_logs_its_curve(daemon, tmp_path):
    log = tmp_path / "curve.csv"
    done = run("ppo.py", "--address", daemon.address, "--num-envs", 2, "--steps", 640, "--log", log)
    assert done.stdout.startswith("Breakout: 640 steps, mean score")
    assert "640/640" in done.stderr
    assert list(csv.DictReader(log.read_text().splitlines()))[-1]["steps"] == "640"


@pytest.mark.heavy
def test_sb3s_ppo_trains(daemon):
    printed = run("sb3_ppo.py", "--address", daemon.address, "--num-envs", 1, "--steps", 128).stdout
    assert re.search(r"total_timesteps +\| 128", printed)


@pytest.mark.heavy
def test_pqn_trains_in_jax(daemon):
    printed = run(
        "jax_pqn.py", "--address", daemon.address, "--num-envs", 4, "--steps", 2048
    ).stdout
    assert re.fullmatch(r"Breakout: 2048 steps, mean score [\d.]+\n", printed)


def test_go_explore_leaves_the_first_room_by_a_route_that_replays():
    printed = run("go_explore.py").stdout
    best, replayed = re.findall(r"scores (\d+).* to room (\d+)", printed)
    assert best == replayed
    assert int(best[0]) >= 400
    assert best[1] != "1"
