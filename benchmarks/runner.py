"""Contenders in processes of their own, timed in turn so that all meet the same noise."""

import multiprocessing
import os
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import psutil

from benchmarks.contenders import GYMNASIUM, OURS, WRAPPERS, Player, Setup, open_player
from envserver_client.brokers.processes import launch_broker

STACK_SHAPE = (4, 84, 84)
_WARM_UP_CALLS = 3  # they also use up results that were made while another was being timed
_LIBRARIES = {OURS: "envserver", "EnvPool": "envpool"}


@dataclass
class Lap:
    steps: int
    seconds: float
    cpu_seconds: float
    """Of the learner's process, with all its threads."""
    latencies: list[float]
    bytes_received: int

    @property
    def rate(self) -> float:
        return self.steps / self.seconds


def _lap(player: Player, seconds: float) -> Lap:
    def received() -> int:
        return int(player.envs.stats()["bytes_received"]) if hasattr(player.envs, "stats") else 0

    for _ in range(_WARM_UP_CALLS):
        stacks = player.step()
    if (stacks.shape[1:], stacks.dtype) != (STACK_SHAPE, np.uint8):
        raise ValueError(f"These are not full stacks: {stacks.shape} of {stacks.dtype}")
    steps, before, cpu = 0, received(), time.process_time()
    times = [time.perf_counter()]
    while times[-1] - times[0] < seconds:
        stacks = player.step()  # a learner holds one batch while it asks for the next
        steps += len(stacks)
        times.append(time.perf_counter())
    cpu = time.process_time() - cpu
    return Lap(steps, times[-1] - times[0], cpu, np.diff(times).tolist(), received() - before)


def _serve(setup: Setup, pipe: Connection) -> None:
    import_module(_LIBRARIES.get(setup.contender, "ale_py"))  # importing is not start-up
    started = time.perf_counter()
    player = open_player(setup)
    if setup.overlapped:
        player.step()
    workers = player.envs.stats()["workers"] if setup.contender == OURS else []
    pipe.send((time.perf_counter() - started, [worker["pid"] for worker in workers]))
    while seconds := pipe.recv():
        pipe.send(_lap(player, seconds))
    player.envs.close()


class Runner:
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.laps: list[Lap] = []
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(setup, theirs))
        self._process.start()
        theirs.close()
        self._opened: tuple[float, list[int]] | None = None

    def wait_until_open(self) -> tuple[float, list[int]]:
        """The seconds to the first observation, and the pids of any envserver workers."""
        self._opened = self._opened or self._pipe.recv()
        assert self._opened is not None
        return self._opened

    def run(self, seconds: float) -> None:
        self._pipe.send(seconds)
        self.laps.append(self._pipe.recv())

    @property
    def rate(self) -> float:
        return statistics.median(lap.rate for lap in self.laps)

    def total(self, field: str) -> float:
        return float(sum(getattr(lap, field) for lap in self.laps))

    def latency(self, percentile: float) -> float:
        return float(np.percentile([t for lap in self.laps for t in lap.latencies], percentile))

    def processes(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        """The learner's, and envserver's workers."""
        learner = psutil.Process(self._process.pid)
        workers = list(map(psutil.Process, self.wait_until_open()[1]))
        return [learner, *learner.children(recursive=True)], workers

    def close(self) -> None:
        if self._process.is_alive():
            self._pipe.send(0)
        self._process.join()


@contextmanager
def race(
    setups: Sequence[Setup], seconds: float, rounds: int, time_start_up: bool = False
) -> Iterator[list[Runner]]:
    """Open every contender, then give each `rounds` turns of `seconds`."""
    with ExitStack() as stack:
        runners = []
        for setup in setups:
            runners.append(runner := Runner(setup))
            stack.callback(runner.close)
            if time_start_up:
                runner.wait_until_open()
        for runner in runners:
            runner.wait_until_open()
        for _ in range(rounds):
            for runner in runners:
                runner.run(seconds)
        yield runners


def both_ways(contender: str, game: str, num_envs: int, **more: Any) -> list[Setup]:
    """Synchronous, and overlapped too where the contender can be."""
    can_overlap = num_envs > 1 and contender not in (GYMNASIUM, WRAPPERS)
    return [
        Setup(contender, game, num_envs, way, **more) for way in (False, True)[: 1 + can_overlap]
    ]


def best_of(runners: Sequence[Runner]) -> dict[str, Runner]:
    """Each contender's fastest runner."""
    best: dict[str, Runner] = {}
    for runner in runners:
        name = runner.setup.contender
        if name not in best or runner.rate > best[name].rate:
            best[name] = runner
    return best


@contextmanager
def daemon(**config: Any) -> Iterator[str]:
    """The address of a daemon on loopback TCP, which shares the learner's cores."""
    with open(os.devnull, "wb") as log:
        process, address = launch_broker({"port": 0, "owner": os.getpid(), **config}, log)
    try:
        yield address
    finally:
        process.terminate()
        process.wait()
