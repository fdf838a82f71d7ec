"""After many steps and many pools, nothing has grown and nothing is left.

One pool takes all of the steps, others open, step and close beside it, and a third client sends
all along and never reads. The envs skip no frames, since what leaks does so by the step.
"""

import argparse
import gc
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import envserver
from benchmarks.faults import Broker, DeafClient

_NUM_ENVS = 64
_PESTERS = 2000  # a round. The first round's replies fill every queue on their way
_SLACK_MB = 4.0


class Usage(NamedTuple):
    megabytes: float
    descriptors: int
    threads: int

    @classmethod
    def of(cls, pid: int) -> "Usage":
        process = psutil.Process(pid)
        return cls(process.memory_info().rss / 1e6, process.num_fds(), process.num_threads())

    def __str__(self) -> str:
        return f"{self.megabytes:.1f} MB, {self.descriptors} fds, {self.threads} threads"


def run(steps: int, pools: int, rounds: int, state: Path, say: Callable[[str], None]) -> list[str]:
    """Returns what grew after the first round, or was left in the end. `state` is the broker's."""
    rng, samples, opened = np.random.default_rng(0), [], 0
    options = {"num_workers": 1, "frame_skip": 1, "timeout": 600}
    with (
        Broker(lease=3600) as broker,
        DeafClient(broker) as deaf,
        envserver.connect(broker.address, "Breakout", _NUM_ENVS, **options) as envs,
    ):
        envs.reset(seed=0)
        watched = {
            "learner": os.getpid(),
            "broker": broker.process.pid,
            "worker": envs.stats()["workers"][0]["pid"],
            "deaf client's worker": deaf.pid,
        }
        for done in range(1, rounds + 1):
            for _ in range(_PESTERS):
                deaf.pester()
            while opened < pools * done // rounds:
                with envserver.connect(broker.address, "Pong", 1, **options) as brief:
                    brief.reset(seed=opened)
                    brief.step([0])
                opened += 1
            for _ in range(-((envs.stats()["steps"] - steps * done // rounds) // _NUM_ENVS)):
                envs.step(rng.integers(4, size=_NUM_ENVS))
            gc.collect()
            samples.append({name: Usage.of(pid) for name, pid in watched.items()})
            usages = "; ".join(f"{name} {usage}" for name, usage in samples[-1].items())
            say(f"{envs.stats()['steps']} steps, {opened} pools: {usages}")
        children = {child.pid for child in psutil.Process(broker.process.pid).children()}
    strays = children - set(watched.values())
    problems = [f"a closed pool's worker {pid} is left" for pid in strays]
    problems += [f"the process {pid} is left" for pid in children if psutil.pid_exists(pid)]
    problems += [f"the port {port} is held" for port in broker.held_ports()]
    problems += [f"the file {file} is left" for file in state.rglob("*") if file.is_file()]
    for name, first in samples[0].items():
        last = samples[-1][name]
        if (np.subtract(last, first) > (_SLACK_MB, 0, 0)).any():
            problems.append(f"the {name} grew from {first} to {last}")
    return problems


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--pools", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = os.environ["TMPDIR"] = folder
        problems = run(args.steps, args.pools, args.rounds, Path(folder), print)
    if problems:
        sys.exit("\n".join(problems))
    print("Flat, and no process, port or file is left.")


if __name__ == "__main__":
    main()
