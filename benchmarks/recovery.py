"""How long a recovery takes, and what being ready for one, or a deaf neighbour, costs."""

import argparse
import logging
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import envserver
from benchmarks.faults import Broker, DeafClient
from benchmarks.laps import compare, lap
from envserver_client.options.declared import Engine

_PESTER_SECONDS = 0.01
_FILLING_PESTERS = 2000


def seconds_to_recover(address: str, game: str, engine: Engine, num_envs: int) -> float:
    """From SIGKILL to the next step's result, with all the envs on one worker.

    The worker is killed just before the journal's third snapshot is due, when there is most to
    replay.
    """
    with envserver.connect(address, game, num_envs, num_workers=1, engine=engine) as envs:
        envs.reset(seed=0)
        for _ in range(2):
            steps = 1
            while not _step_brings_states(envs):
                steps += 1
        for _ in range(steps * 9 // 10):
            _step_brings_states(envs)
        started = time.perf_counter()
        os.kill(envs.stats()["workers"][0]["pid"], signal.SIGKILL)
        _step_brings_states(envs)
        assert envs.stats()["recoveries"] == 1
        return time.perf_counter() - started


def _step_brings_states(envs: Any) -> bool:
    (exchange,) = envs._pool._dispatcher.exchanges
    before = exchange.journal.states
    envs.step(envs.action_space.sample())
    return exchange.journal.states is not before


def pestering(deaf: DeafClient) -> Callable[[], None]:
    due = 0.0

    def pester() -> None:
        nonlocal due
        if (now := time.perf_counter()) >= due:
            due = now + _PESTER_SECONDS
            deaf.pester()

    return pester


def measure(broker: Broker, game: str, engine: Engine, num_envs: int, pairs: int) -> None:
    for size in (32, 2048) if engine == "native" else (32,):
        times = [seconds_to_recover(broker.address, game, engine, size) for _ in range(5)]
        middle, worst = statistics.median(times), max(times)
        print(f"{size} envs are back after SIGKILL: median {middle:.2f} s, worst {worst:.2f} s")
    with (
        envserver.connect(broker.address, game, num_envs, engine=engine) as ready,
        envserver.connect(broker.address, game, num_envs, engine=engine, recover=False) as bare,
    ):
        ready.reset(seed=0)
        bare.reset(seed=0)
        compare("recover=True", lambda seed: lap(ready, seed), lambda seed: lap(bare, seed), pairs)
        with DeafClient(broker) as deaf, DeafClient(broker, reads=True) as hearing:
            for _ in range(_FILLING_PESTERS):
                deaf.pester()
            time.sleep(3)
            # Any neighbour's steps take CPU, so the control is one that sends the same and reads.
            compare(
                "Beside a client that never reads, against one that does",
                lambda seed: lap(ready, seed, pestering(deaf)),
                lambda seed: lap(ready, seed, pestering(hearing)),
                pairs,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--game", default="Breakout")
    parser.add_argument("--engine", default="native")
    parser.add_argument("--num-envs", type=int, default=64)
    parser.add_argument("--pairs", type=int, default=30, help="of laps, in each comparison")
    args = parser.parse_args()
    logging.basicConfig(level=logging.ERROR)
    with (
        tempfile.TemporaryDirectory() as os.environ["XDG_STATE_HOME"],
        Broker(max_workers=2 * (os.cpu_count() or 1) + 2) as broker,
    ):
        measure(broker, args.game, args.engine, args.num_envs, args.pairs)


if __name__ == "__main__":
    main()
