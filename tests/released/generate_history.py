"""Saves a history of runs, with a release's own daemon and client.

    python tests/released/generate_history.py CHECKOUT FOLDER

CHECKOUT is a clean, built checkout of the release, and FOLDER a new folder such as
tests/released/history0. Run it once for each new schema, and never change an older folder.

FOLDER/killed has the files that a killed daemon left, and FOLDER/stopped those that the next
daemon left when it was stopped. expected.json is what that daemon showed.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def daemon():
    command = [sys.executable, "-m", "envserver", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()


def played(address, name, games):
    import envserver

    options = {"name": name, "max_episode_frames": 600, "num_workers": 2, "total_steps": 4000}
    envs = envserver.connect(address, games, **options)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    for _ in range(500):
        envs.step(envs.action_space.sample())
        time.sleep(0.005)  # so that the charts get several points
    return envs


def keep(state, folder):
    """The host's name is left out of the files' names, and SQLite makes the -shm file again."""
    folder.mkdir(parents=True)
    for path in state.glob("envserver/history-*"):
        if not path.name.endswith("-shm"):
            shutil.copy(path, folder / f"history{path.suffix}")


def generate(state, folder):
    from envserver.broker.operator import connect_as_operator

    with daemon() as (process, address):
        played(address, "closed", ["Breakout", "Seaquest"]).close()
        try:
            with played(address, "failed", ["Pong"] * 2):
                raise ValueError("the loss is not a number")
        except ValueError:
            pass
        with played(address, "lost", ["Breakout"] * 2):
            time.sleep(3)  # open runs are saved every two seconds
            process.kill()
    keep(state, folder / "killed")
    with daemon() as (_, address), connect_as_operator(address) as operator:
        ended = operator.ask("status")["ended"]
        charts = {run["run"]: operator.ask("charts", run=run["run"]) for run in ended}
    keep(state, folder / "stopped")
    (folder / "expected.json").write_text(json.dumps({"ended": ended, "charts": charts}) + "\n")


if __name__ == "__main__":
    checkout, folder = (Path(each).resolve() for each in sys.argv[1:])
    sys.path[:0] = paths = [str(checkout), str(checkout / "clients")]
    with tempfile.TemporaryDirectory() as state:
        os.environ.update(XDG_STATE_HOME=state, PYTHONPATH=os.pathsep.join(paths))
        os.chdir(state)
        generate(Path(state), folder)
