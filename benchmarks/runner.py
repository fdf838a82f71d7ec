"""Contenders in processes of their own, timed in turn so that all meet the same noise."""

import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import psutil

from benchmarks.contenders import DAEMON, IN_PROCESS, Player, Setup, open_player
from envserver.broker.launching import launch_broker
from envserver.transport.keyring import Keyring

STACK_SHAPE = (4, 84, 84)
_WARM_UP_CALLS = 3  # they also use up results that were made while another was being timed
_LIBRARIES = {DAEMON: "envserver", IN_PROCESS: "envserver", "EnvPool": "envpool"}


@dataclass(frozen=True)
class Timing:
    """Many short turns, since a virtual machine flips between a fast and a slow state."""

    seconds: float
    rounds: int
    warm_up: int
    """Steps of each env before any timing. Envs in a game's opening share more cached scanlines."""


@dataclass
class Lap:
    steps: int
    seconds: float
    latencies: list[float]
    bytes_received: int


def _lap(player: Player, seconds: float) -> Lap:
    def received() -> int:
        return int(player.envs.stats()["bytes_received"]) if hasattr(player.envs, "stats") else 0

    for _ in range(_WARM_UP_CALLS):
        stacks = player.step()
    if (stacks.shape[1:], stacks.dtype) not in [
        (STACK_SHAPE, np.uint8),
        ((4, 64, 64, 3), np.uint8),
    ]:
        raise ValueError(f"These are not full stacks: {stacks.shape} of {stacks.dtype}")
    steps, before = 0, received()
    times = [time.perf_counter()]
    while times[-1] - times[0] < seconds:
        stacks = player.step()  # a learner holds one batch while it asks for the next
        steps += len(stacks)
        times.append(time.perf_counter())
    return Lap(steps, times[-1] - times[0], np.diff(times).tolist(), received() - before)


def _serve(setup: Setup, warm_up: int, pipe: Connection) -> None:
    import_module(_LIBRARIES.get(setup.contender, "ale_py"))  # importing is not start-up
    started = time.perf_counter()
    player = open_player(setup)
    if setup.overlapped:
        player.step()
    start_up = time.perf_counter() - started
    for _ in range(warm_up * setup.num_envs // setup.batch_size):
        player.step()
    workers = player.envs.stats()["workers"] if setup.contender == DAEMON else []
    pipe.send((start_up, [worker["pid"] for worker in workers]))
    while seconds := pipe.recv():
        pipe.send(_lap(player, seconds))
    player.envs.close()


class Runner:
    def __init__(self, setup: Setup, warm_up: int) -> None:
        self.setup = setup
        self.laps: list[Lap] = []
        self.start_up = 0.0
        """The seconds to the first observation."""
        self._workers: list[int] = []
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(setup, warm_up, theirs))
        self._process.start()
        theirs.close()

    def wait_until_ready(self) -> None:
        if not self.start_up:
            self.start_up, self._workers = self._pipe.recv()

    def run(self, seconds: float) -> None:
        self._pipe.send(seconds)
        self.laps.append(self._pipe.recv())

    @property
    def rate(self) -> float:
        return self.total("steps") / self.total("seconds")

    def total(self, field: str) -> float:
        return float(sum(getattr(lap, field) for lap in self.laps))

    def latency(self, percentile: float) -> float:
        return float(np.percentile([t for lap in self.laps for t in lap.latencies], percentile))

    def processes(self) -> tuple[list[psutil.Process], list[psutil.Process]]:
        """The learner's, and envserver's workers."""
        learner = psutil.Process(self._process.pid)
        workers = list(map(psutil.Process, self._workers))
        return [learner, *learner.children(recursive=True)], workers

    def close(self) -> None:
        if self._process.is_alive():
            self._pipe.send(0)
        self._process.join()


@contextmanager
def opened(
    setups: Sequence[Setup], timing: Timing, time_start_up: bool = False
) -> Iterator[list[Runner]]:
    """Open and warm up every contender: all at once, unless their start-up is to be timed."""
    with ExitStack() as stack:
        runners = []
        for setup in setups:
            runners.append(runner := Runner(setup, timing.warm_up))
            stack.callback(runner.close)
            if time_start_up:
                runner.wait_until_ready()
        for runner in runners:
            runner.wait_until_ready()
        yield runners


def take_turns(runners: Sequence[Runner], timing: Timing) -> None:
    """Time the runners in turn. The laps replace any that they had."""
    for runner in runners:
        runner.laps = []
    for _ in range(timing.rounds):
        for runner in runners:
            runner.run(timing.seconds)


@contextmanager
def race(
    setups: Sequence[Setup], timing: Timing, time_start_up: bool = False
) -> Iterator[list[Runner]]:
    with opened(setups, timing, time_start_up) as runners:
        take_turns(runners, timing)
        yield runners


@cache
def _state_folder() -> tempfile.TemporaryDirectory[str]:
    """It keeps the daemons' runs out of the user's history. Learners find their secrets there."""
    return tempfile.TemporaryDirectory()


@contextmanager
def daemon(prepare: Callable[[], None] = lambda: None, **config: Any) -> Iterator[str]:
    """The address of a daemon on loopback TCP, which shares the learner's cores.

    `prepare` may fill its state folder.
    """
    with mock.patch.dict(os.environ, XDG_STATE_HOME=_state_folder().name):
        with open(os.devnull, "wb") as log:
            prepare()
            process, address = launch_broker({"port": 0, "owner": os.getpid(), **config}, log)
        try:
            yield address
        finally:
            process.terminate()
            process.wait()


@contextmanager
def daemon_with_keys(**config: Any) -> Iterator[str]:
    """As `daemon`. Meanwhile this process and its children have a key to it."""
    with tempfile.TemporaryDirectory() as folder:
        keys, key = Path(folder, "keys"), Path(folder, "learner.key")
        Keyring(keys).add_client("learner", key)
        with (
            daemon(keys=str(keys), **config) as address,
            mock.patch.dict(os.environ, ENVSERVER_KEY=str(key)),
        ):
            yield address
