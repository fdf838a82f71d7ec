import json
import os
import pty
import re
import signal
import statistics
import subprocess

import psutil
import pytest

import envserver
from envserver.monitoring.figures import printable
from tests.daemons import command, wait_until
from tests.watching import AWKWARD_NAME, playing, pool_named


@pytest.fixture(scope="module")
def envs(daemon):
    options = {"name": AWKWARD_NAME, "total_steps": 1e6, "max_episode_frames": 300}
    with envserver.connect(daemon.address, "Breakout", 2, num_workers=1, **options) as pool:
        pool.reset(seed=0)
        yield pool


def test_the_figures_are_the_learners_and_a_name_stays_text(cli, daemon, envs, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    envs.action_space.seed(0)
    scores = []
    for _ in range(250):
        info = envs.step(envs.action_space.sample())[-1]
        scores += info["game_score"][info["_game_score"]].tolist() if "game_score" in info else []
    assert len(set(scores)) > 1
    shown = cli("status", daemon.address).out
    assert printable(AWKWARD_NAME) in shown
    assert "\x1b" not in shown
    assert " 500 steps" in shown
    assert "of 1,000,000" in shown
    assert (
        f"{len(scores)}; score min {min(scores)}, mean {statistics.fmean(scores):.1f}, "
        f"max {max(scores)}, std {statistics.pstdev(scores):.1f}"
    ) in shown
    assert re.search(r"\d+% emulating, \d+% encoding, \d+% waiting for the learner", shown)
    pools = json.loads(cli("status", daemon.address, "--json").out)["pools"]
    assert AWKWARD_NAME in [pool["name"] for pool in pools]


def test_watch_redraws_a_terminal_until_ctrl_c(daemon, envs):
    ours, theirs = pty.openpty()
    watch = command("status", daemon.address, "--watch")
    environ = {**os.environ, "TERM": "xterm", "COLUMNS": "200", "LINES": "100"}
    environ["PYTHONIOENCODING"] = "ascii"  # which the pool's name is not
    with playing(envs), subprocess.Popen(watch, stdout=theirs, env=environ) as process:
        os.close(theirs)
        try:
            shown = b""
            while len(set(re.findall(rb"steps/s, ([\d,]+) steps", shown))) < 2:
                shown += os.read(ours, 65_536)
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()
            os.close(ours)
    assert re.search(rb"\d:\d\d:\d\d left", shown)
    assert b"\x1b[1A" in shown, "the cursor never went back up"
    assert b"\x1b[2J" not in shown, "the pool's name cleared the screen"


def test_process_titles(daemon, envs):
    def title(pid):
        return " ".join(psutil.Process(pid).cmdline()).strip()

    worker = pool_named(daemon, AWKWARD_NAME)["workers"][0]["pid"]
    rate = r"[1-9][\d,]* steps/s"
    with playing(envs):
        wanted = rf"envserver worker Breakout {rate}, \d+:\d\d:\d\d left"
        wait_until(lambda: re.fullmatch(wanted, title(worker)))
        wanted = rf"envserver broker {daemon.address} {rate}"
        wait_until(lambda: re.fullmatch(wanted, title(daemon.process.pid)))
