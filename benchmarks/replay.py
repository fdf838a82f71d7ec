"""Replay memory: what a million steps take, and the time to add and to sample.

`python -m benchmarks.replay ROUTE.npz ...` gives the memory for the routes of skilled.py.
"""

import argparse
import json
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from statistics import fmean, median
from typing import Any

import numpy as np
import psutil

import envserver
from benchmarks.plan import TYPICAL_GAME, Plan
from benchmarks.report import table, times
from benchmarks.speed import GAMES
from envserver import ReplayBuffer
from envserver_client.catalogue import games

_ENVS, _BATCH, _MILLION = 32, 256, 10**6
_STEPS_A_ROUND = _MILLION // 12
"""The default twelve rounds fill a million."""


def _play(envs: Any, buffer: ReplayBuffer, obs: Any, steps: int) -> tuple[Any, float, float]:
    """The last observations, and the seconds for each step in the envs and in `add`."""
    rng, stepping, adding = np.random.default_rng(len(buffer)), 0.0, 0.0
    turns = -(-steps // envs.num_envs)
    for _ in range(turns):
        actions, started = (
            rng.integers(envs.single_action_space.n, size=envs.num_envs),
            time.perf_counter(),
        )
        result, between = envs.step(actions), time.perf_counter()
        buffer.add(obs, actions, result)
        stepping, adding = stepping + between - started, adding + time.perf_counter() - between
        obs = result[0]
    return obs, stepping / turns / envs.num_envs, adding / turns / envs.num_envs


def _seconds(call: Callable[[], Any]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def _fill(address: str, game: str, capacity: int) -> list[float]:
    """In a process of its own, with the envs in others. It plays a tenth more than it keeps."""
    with envserver.connect(address, game, _ENVS) as envs:
        obs, before = envs.reset(seed=0)[0], psutil.Process().memory_info().rss
        buffer = ReplayBuffer(envs, capacity, n_step=3, alpha=0.5, seed=0)
        _play(envs, buffer, obs, capacity + capacity // 10)
        buffer.sample(32)
        real = psutil.Process().memory_info().rss - before
    return [real / capacity, buffer.nbytes / capacity]


def _memory(plan: Plan) -> str:
    capacity, rows = round(_STEPS_A_ROUND * plan.timing.rounds, -2), {}
    for game in plan.games or GAMES:
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            rows[game] = process.submit(_fill, plan.address, game, capacity).result()
    rows["Mean"] = list(map(fmean, zip(*rows.values(), strict=True)))
    heading = [f"MB for a million steps, from {capacity:,}", "Real memory", "`nbytes`"]
    return table(heading, [[name, *(f"{size:.0f}" for size in row)] for name, row in rows.items()])


def _adding(plan: Plan) -> str:
    sizes, rows = plan.num_envs or (1, 8, 64), []
    for game in plan.games or GAMES:
        rows.append(row := [game])
        for size in sizes:
            with envserver.make(game, size, num_workers=0, num_threads=1) as envs:
                buffer = ReplayBuffer(envs, _MILLION, seed=0)
                obs = _play(
                    envs, buffer, envs.reset(seed=0)[0], plan.timing.warm_up * min(size, 16)
                )[0]
                _, stepping, adding = _play(envs, buffer, obs, 500 * plan.timing.rounds)
            row.append(f"{adding / stepping:.2f} ({adding * 1e6:.0f} µs)")
    return table(
        ["`add`, as a share of emulating on one thread", *(f"{n} envs" for n in sizes)], rows
    )


def _sampling(plan: Plan) -> str:
    from stable_baselines3.common.buffers import ReplayBuffer as Plain

    from envserver_client.adapters.sb3 import ReplayBuffer as ForSB3

    rows, steps = [], 1000 * plan.timing.rounds
    for game in plan.games or GAMES:
        with envserver.make(game, _ENVS, num_workers=0, autoreset_mode="SameStep") as envs:
            spaces = envs.single_observation_space, envs.single_action_space
            theirs, adapted = (kind(steps, *spaces, "cpu", _ENVS) for kind in (Plain, ForSB3))
            ours, obs = ReplayBuffer(envs, steps), envs.reset(seed=0)[0]
            for _ in range(steps // _ENVS):
                ours.add(obs, actions := envs.action_space.sample(), result := envs.step(actions))
                for each in theirs, adapted:
                    each.add(obs, result[0], actions, result[1], result[2], [{}] * _ENVS)
                obs = result[0]
        base, *others = _sample_times(plan, [theirs, ours, adapted])
        rows.append([game, f"{base * 1e3:.1f}", *(times(base / each) for each in others)])
    heading = [
        f"Sampling {_BATCH}",
        "SB3's own, ms",
        "Speed-up of `ReplayBuffer`",
        "Of our class for SB3",
    ]
    return table(heading, rows)


def _sample_times(plan: Plan, buffers: list[Any]) -> list[float]:
    def lap(buffer: Any) -> float:
        return _seconds(lambda: [len(buffer.sample(_BATCH)) for _ in range(5)]) / 5

    laps = [list(map(lap, buffers)) for _ in range(plan.timing.rounds)]
    return list(map(median, zip(*laps, strict=True)))


def _growth(plan: Plan) -> str:
    large = round(_STEPS_A_ROUND * plan.timing.rounds, -2)
    with envserver.make((plan.games or [TYPICAL_GAME])[0], _ENVS, num_workers=0) as envs:
        buffers = [ReplayBuffer(envs, size, n_step=3, alpha=0.5) for size in (large // 20, large)]
        obs, laps = envs.reset(seed=0)[0], np.zeros((plan.timing.rounds, 2))
        for buffer in buffers:
            obs = _play(envs, buffer, obs, buffer.capacity)[0]
        for turn, side in np.ndindex(laps.shape):
            obs, _, laps[turn, side] = _play(envs, buffers[side], obs, 2048)
    columns = zip(buffers, np.median(laps, 0), _sample_times(plan, buffers), strict=True)
    rows = [
        [f"{len(each):,}", f"{add * 1e6:.1f}", f"{sample * 1e3:.1f}"]
        for each, add, sample in columns
    ]
    return table(["A full buffer of", "`add`, µs a step", f"Sampling {_BATCH}, ms"], rows)


def replay(plan: Plan) -> str:
    return "\n\n".join(part(plan) for part in (_memory, _adding, _sampling, _growth))


def replay_sweep(plan: Plan) -> str:
    """The games whose frames compress least, from a short run of each."""
    sizes = {}
    for game in plan.games or [each.name for each in games.GAMES.values()]:
        with envserver.make(game, 4, num_workers=0) as envs:
            buffer = ReplayBuffer(envs, _MILLION, n_step=3, alpha=0.5)
            _play(envs, buffer, envs.reset(seed=0)[0], 1000 * plan.timing.rounds)
        sizes[game] = buffer.nbytes / len(buffer)
    rows = [
        *sorted(sizes.items(), key=lambda row: -row[1])[:5],
        ("Mean of all", fmean(sizes.values())),
    ]
    return table(["Game", "MB for a million steps"], [[name, f"{size:.0f}"] for name, size in rows])


def _of_route(path: Path) -> float:
    route = np.load(path)
    meta = json.loads(str(route["meta"]))
    options = {**meta["options"], "obs_type": "grayscale", "screen_size": 84, "frame_stack": 4}
    with envserver.make(meta["game"], num_workers=0, **options) as envs:
        buffer, obs = (
            ReplayBuffer(envs, _MILLION, n_step=3, alpha=0.5),
            envs.reset(seed=meta["seed"])[0],
        )
        for actions in route["actions"].reshape(-1, 1):
            buffer.add(obs, actions, result := envs.step(actions))
            obs = result[0]
    return buffer.nbytes / len(buffer)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="+", type=Path)
    rows = [[path.stem, f"{_of_route(path):.0f}"] for path in parser.parse_args().routes]
    print(table(["Route", "MB for a million steps"], rows))


if __name__ == "__main__":
    main()
