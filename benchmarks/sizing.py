"""What a step costs each process in CPU time, and what follows for many cores.

`python -m benchmarks.sizing` prints the figures of docs/sizing.md.
"""

import ctypes
import math
import os
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import psutil
import typer

import envserver
from benchmarks.report import rounded, table
from benchmarks.runner import STACK_SHAPE, daemon
from envserver.transport.keyring import Keyring
from envserver_client import RemoteVectorEnv, connect
from envserver_client.remote import journal

CORES = (64, 1000, 10_000)
SHARD_ENVS = 32
LEARNER_CORES = 64
LINK_BITS = 25e9
_WORKERS = 8


@dataclass
class Sample:
    """CPU seconds and bytes for one shard's step: a request and its reply."""

    worker: float
    learner: float
    learner_io: float
    """ZeroMQ's thread."""
    broker: float
    size: float


@dataclass
class Costs:
    small: Sample
    """With one env in a shard."""
    full: Sample
    """With SHARD_ENVS."""
    relayed: Sample
    in_process: tuple[float, float]
    """As `learner`, for shards of one env and of SHARD_ENVS on threads."""
    spawn: float
    worker_start: float
    worker_memory: float
    engine: str


def _cpu_seconds(pids: Sequence[int]) -> float:
    """From the processes' own clocks, since /proc counts in hundredths."""
    total, clock = 0.0, ctypes.c_int()
    for pid in pids:
        if code := ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
            raise OSError(code, os.strerror(code))
        total += time.clock_gettime(clock.value)
    return total


def _pids(envs: RemoteVectorEnv) -> list[int]:
    return [worker["pid"] for worker in envs.stats()["workers"]]


def _sample(envs: RemoteVectorEnv, broker: int, calls: int) -> Sample:
    def reading() -> Any:
        main = time.thread_time()
        learner = main, time.process_time() - main
        received = envs.stats()["bytes_received"]
        return np.array([_cpu_seconds(_pids(envs)), *learner, _cpu_seconds([broker]), received])

    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches = [envs.action_space.sample() for _ in range(calls)]
    before = reading()
    for actions in batches:
        _held = envs.step(actions)  # a learner holds one batch while it asks for the next
    return Sample(*((reading() - before) / (calls * _WORKERS)).tolist())


def _in_process(game: str, shard_envs: int, calls: int) -> float:
    """What the learner's thread does around a step. `step` would have it emulate as well."""
    count = _WORKERS * shard_envs
    with envserver.make(game, count, num_workers=0, num_threads=_WORKERS) as envs:
        envs.reset(seed=0)
        envs.action_space.seed(0)
        spent = 0.0
        for actions in [envs.action_space.sample() for _ in range(calls)]:
            started = time.thread_time()
            envs.send(actions)
            spent += time.thread_time() - started
            envs._pool.settle()  # the wait is not the learner's work
            started = time.thread_time()
            _held = envs.recv()
            spent += time.thread_time() - started
    return spent / (calls * _WORKERS)


def measure(game: str, calls: int) -> Costs:
    with tempfile.TemporaryDirectory() as folder:
        keys, key = Path(folder, "keys"), Path(folder, "learner.key")
        Keyring(keys).add_client("learner", key)
        with daemon(keys=str(keys)) as address:
            (broker,) = (child.pid for child in psutil.Process().children())

            def pool(shard_envs: int, relay: bool = False) -> RemoteVectorEnv:
                options = {"num_workers": _WORKERS, "relay": relay, "key": key, "timeout": 600}
                return connect(address, game, _WORKERS * shard_envs, **options)

            before = _cpu_seconds([broker])
            with pool(SHARD_ENVS) as envs:
                spawn = (_cpu_seconds([broker]) - before) / _WORKERS
                start = _cpu_seconds(_pids(envs)) / _WORKERS
                full = _sample(envs, broker, calls)
                memory = sum(psutil.Process(pid).memory_full_info().uss for pid in _pids(envs))
                engine = envs.settings["engine"]
            with pool(1) as envs:
                small = _sample(envs, broker, calls)
            with pool(SHARD_ENVS, relay=True) as envs:
                relayed = _sample(envs, broker, calls)
    local = _in_process(game, 1, calls), _in_process(game, SHARD_ENVS, calls)
    return Costs(small, full, relayed, local, spawn, start, memory / _WORKERS, engine)


def costs_table(costs: Costs) -> str:
    def row(name: str, one: float, many: float, unit: float = 1e6) -> list[object]:
        """The line through the two shard sizes, and the cost of a step at the larger."""
        slope = (many - one) / (SHARD_ENVS - 1)
        return [name, *(unit * x for x in (one - slope, slope, many / SHARD_ENVS))]

    small, full = costs.small, costs.full
    steps = table(
        ["Cost", "Fixed part", "For each env", f"For one env's step, in a shard of {SHARD_ENVS}"],
        [
            row("Worker, µs", small.worker, full.worker),
            row("Learner's own thread, µs", small.learner, full.learner),
            row("ZeroMQ's thread in the learner, µs", small.learner_io, full.learner_io),
            row("Bytes sent to the learner", small.size, full.size, 1),
            row("Learner's own thread, in process, µs", *costs.in_process),
        ],
    )
    others = table(
        ["Measured", "Cost"],
        [
            [
                "Broker, to relay a shard's request and reply",
                f"{costs.relayed.broker * 1e6:.0f} µs",
            ],
            ["Broker, to start and watch a new worker", f"{costs.spawn * 1e3:.1f} ms"],
            [f"Worker, to start with {SHARD_ENVS} envs", f"{costs.worker_start:.2f} s"],
            [f"Worker's own memory, with {SHARD_ENVS} envs", f"{costs.worker_memory / 1e6:.0f} MB"],
        ],
    )
    return f"{steps}\n\n{others}"


def sizing_table(costs: Costs) -> str:
    full = costs.full
    core, process = SHARD_ENVS / full.worker, SHARD_ENVS / full.learner
    machine = LEARNER_CORES * SHARD_ENVS / (full.learner + full.learner_io)
    bits = 8 * full.size / SHARD_ENVS
    link = {"the learner's link": LINK_BITS / bits}

    def first(limits: dict[str, float]) -> str:
        name = min(limits, key=limits.__getitem__)
        return f"**{name}**, at {rounded(limits[name])}"

    columns = []
    for cores in CORES:
        supply = cores * core
        common = {"emulation": supply, **link}
        columns.append(
            {
                "Steps/s that the workers could make": supply,
                "First bottleneck, one learner process": first(
                    {**common, "the learner's thread": process}
                ),
                "First bottleneck, one learner machine": first(
                    {**common, "the learner's cores": machine}
                ),
                "Learner processes to take them all": math.ceil(supply / process),
                "Traffic, Gbit/s": supply * bits / 1e9,
                "Stacks for learners to consume, GB/s": supply * math.prod(STACK_SHAPE) / 1e9,
                "Workers' memory, GB": cores * costs.worker_memory / 1e9,
            }
        )
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    relay = SHARD_ENVS / costs.relayed.broker
    return (
        f"{table(['Arithmetic', *(f'{cores:,} cores' for cores in CORES)], rows)}\n\n"
        f"One core makes {rounded(core)} steps/s, so a learner process keeps up with "
        f"{process / core:,.0f} cores, and a relaying broker with about {relay / core:,.0f}."
    )


def main(
    game: Annotated[str, typer.Argument()] = "SpaceInvaders",
    calls: Annotated[int, typer.Option(min=1, help="Steps of each pool.")] = 2 * journal.STEPS + 8,
) -> None:
    """Measure the costs, and print them and the sizing table as Markdown."""
    costs = measure(game, calls)
    print(f"{game}, {costs.engine} engine, {_WORKERS} workers, {calls} steps, keys on.\n")
    print(costs_table(costs), sizing_table(costs), sep="\n\n")


if __name__ == "__main__":
    typer.run(main)
