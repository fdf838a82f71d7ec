"""A worker that misbehaves when a file tells it to. `hang` and `crash` strike only once."""

import os
import time
from pathlib import Path

from envserver.envs.shard import Shard
from envserver.worker import process as worker


def main():
    folder = Path(os.environ["FAULT_CUES"])

    def cued(name):
        try:
            (folder / name).unlink()
        except FileNotFoundError:
            return False
        return True

    def faulty(method):
        def faulty_step(self, *arguments):
            if (folder / "stray").exists():
                method(self, *arguments)
            updates = method(self, *arguments)
            if cued("hang"):
                time.sleep(600)
            if cued("crash") or (folder / "doom").exists():
                os._exit(3)
            return updates

        return faulty_step

    Shard.step, Shard.try_step_all = faulty(Shard.step), faulty(Shard.try_step_all)
    worker.main()
