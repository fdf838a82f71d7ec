"""A worker that misbehaves when a file tells it to. `hang` and `crash` strike only once."""

import os
import time
from pathlib import Path

from envserver.envs.shard import Shard
from envserver.worker import process as worker


def main():
    step, folder = Shard.step, Path(os.environ["FAULT_CUES"])

    def cued(name):
        try:
            (folder / name).unlink()
        except FileNotFoundError:
            return False
        return True

    def faulty_step(self, rows, actions, on_game):
        if (folder / "stray").exists():
            step(self, rows, actions, on_game)
        updates = step(self, rows, actions, on_game)
        if cued("hang"):
            time.sleep(600)
        if cued("crash") or (folder / "doom").exists():
            os._exit(3)
        return updates

    Shard.step = faulty_step
    worker.main()
