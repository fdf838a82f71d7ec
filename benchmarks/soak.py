"""After many steps and many pools, nothing has grown and nothing is left.

One pool takes all of the steps, and others open, step and close beside it. On a daemon, a third
client sends all along and never reads.
"""

import argparse
import gc
import os
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

import envserver
from benchmarks.faults import Broker, DeafClient
from envserver.broker.records import history_path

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


class Load(NamedTuple):
    steps: int
    pools: int
    rounds: int


def run(load: Load, state: Path, say: Callable[[str], None]) -> list[str]:
    """Returns what grew after the first round, or was left in the end. `state` is the broker's."""
    options: envserver.Options = {"num_workers": 1, "timeout": 600}
    with (
        Broker(lease=3600) as broker,
        DeafClient(broker) as deaf,
        envserver.connect(broker.address, "Breakout", _NUM_ENVS, **options) as envs,
    ):
        watched = {
            "learner": os.getpid(),
            "broker": broker.process.pid,
            "worker": envs.stats()["workers"][0]["pid"],
            "deaf client's worker": deaf.pid,
        }

        def pester() -> None:
            for _ in range(_PESTERS):
                deaf.pester()

        open_pool = partial(envserver.connect, broker.address, "Pong", 1, **options)
        grown = _soak(envs, open_pool, pester, watched, load, say)
        children = {child.pid for child in psutil.Process(broker.process.pid).children()}
    strays = children - set(watched.values())
    problems = [f"a closed pool's worker {pid} is left" for pid in strays]
    problems += [f"the process {pid} is left" for pid in children if psutil.pid_exists(pid)]
    problems += [f"the port {port} is held" for port in broker.held_ports()]
    files = [file for file in state.rglob("*") if file.is_file() and file != history_path()]
    problems += [f"the file {file} is left" for file in files]
    return problems + grown


def run_in_process(load: Load, say: Callable[[str], None]) -> list[str]:
    open_pool = partial(envserver.make, "Pong", 2, num_workers=0)
    with envserver.make("Breakout", _NUM_ENVS, num_workers=0) as envs:
        return _soak(envs, open_pool, lambda: None, {"learner": os.getpid()}, load, say)


def _soak(
    envs: envserver.RemoteVectorEnv,
    open_pool: Callable[[], envserver.RemoteVectorEnv],
    each_round: Callable[[], None],
    watched: dict[str, int],
    load: Load,
    say: Callable[[str], None],
) -> list[str]:
    """Returns what grew after the first round."""
    rng, samples, opened = np.random.default_rng(0), [], 0
    envs.reset(seed=0)
    for done in range(1, load.rounds + 1):
        each_round()
        while opened < load.pools * done // load.rounds:
            with open_pool() as brief:
                brief.reset(seed=opened)
                brief.step([0] * brief.num_envs)
            opened += 1
        for _ in range(-((envs.stats()["steps"] - load.steps * done // load.rounds) // _NUM_ENVS)):
            envs.step(rng.integers(4, size=_NUM_ENVS))
        gc.collect()
        samples.append({name: Usage.of(pid) for name, pid in watched.items()})
        usages = "; ".join(f"{name} {usage}" for name, usage in samples[-1].items())
        say(f"{envs.stats()['steps']} steps, {opened} pools: {usages}")
    return [
        f"the {name} grew from {first} to {samples[-1][name]}"
        for name, first in samples[0].items()
        if (np.subtract(samples[-1][name], first) > (_SLACK_MB, 0, 0)).any()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=10_000_000)
    parser.add_argument("--pools", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--in-process", action="store_true")
    args = parser.parse_args()
    load = Load(args.steps, args.pools, args.rounds)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = os.environ["TMPDIR"] = folder
        problems = (
            run_in_process(load, print) if args.in_process else run(load, Path(folder), print)
        )
    if problems:
        sys.exit("\n".join(problems))
    print("Flat, and no process, port or file is left.")


if __name__ == "__main__":
    main()
