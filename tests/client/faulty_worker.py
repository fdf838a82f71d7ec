"""A worker that misbehaves when a file tells it to. `stray`, `slow` and `doom` stay in force."""

import os
import time
from pathlib import Path

from envserver.atari.core_shard import CoreShard
from envserver.envs.python_shard import PythonShard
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
            moved = method(self, *arguments)
            if cued("hang"):
                time.sleep(600)
            if cued("spin"):
                while True:
                    pass
            if cued("raise"):
                raise KeyError("a bug")
            if (folder / "slow").exists():
                busy_until = time.process_time() + 0.05
                while time.process_time() < busy_until:
                    pass
            if cued("crash") or (folder / "doom").exists():
                os._exit(3)
            return moved

        return faulty_step

    CoreShard.step, PythonShard.step = faulty(CoreShard.step), faulty(PythonShard.step)
    worker.main()
