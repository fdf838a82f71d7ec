"""Skilled play against random play: `python -m benchmarks.skilled ROUTE.npz ...`.

A route is one recorded game. Its file holds the array `actions`, and `meta`, which is JSON with the
`game`, the `seed` and the `options` of `make`. Each env plays a part of the route that no other
does. The control is a game of random moves of the same length, which is divided in the same way.
"""

import argparse
import json
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np

import envserver
from benchmarks.report import table, times

_ENVS = 32  # one core's share of the headline's 64
_WARM_UP = 300


def _pool(meta: dict[str, Any], num_envs: int) -> envserver.RemoteVectorEnv:
    envs = envserver.make(meta["game"], num_envs, num_workers=0, num_threads=1, **meta["options"])
    envs.reset(seed=meta["seed"])
    return envs


def _starts(meta: dict[str, Any], parts: np.ndarray) -> list[envserver.Snapshot]:
    starts = []
    with _pool(meta, 1) as envs:
        for part in parts:
            starts.append(envs.snapshot())
            for action in part.reshape(-1, 1):
                envs.step(action)
    return starts


def _seconds(meta: dict[str, Any], starts: list[envserver.Snapshot], parts: np.ndarray) -> float:
    """The pool is new, so that its line cache has never seen these moves."""
    with _pool(meta, _ENVS) as envs:
        for _ in range(_WARM_UP):
            envs.step(envs.action_space.sample())
        envs.restore(starts)
        started = time.perf_counter()
        for actions in parts.T:
            envs.step(actions)
        return time.perf_counter() - started


def relative_speed(path: Path, rounds: int) -> float:
    route = np.load(path)
    meta, actions = json.loads(str(route["meta"])), route["actions"]
    skilled = actions[: len(actions) // _ENVS * _ENVS].reshape(_ENVS, -1)
    with _pool(meta, 1) as envs:
        choices = len(envs.call("get_action_meanings")[0])
    random = np.random.default_rng(0).integers(choices, size=skilled.shape)
    plays = [(_starts(meta, parts), parts) for parts in (skilled, random)]
    laps = np.array([[_seconds(meta, *play) for play in plays] for _ in range(rounds)])
    return float(laps[:, 1].sum() / laps[:, 0].sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("routes", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=8, help="turns for each kind of play")
    asked = parser.parse_args()
    speeds = {path.stem: relative_speed(path, asked.rounds) for path in asked.routes}
    speeds["Geometric mean"] = geometric_mean(speeds.values())
    rows = [[name, times(speed)] for name, speed in speeds.items()]
    print(table(["Route", "Steps/s, as a share of random play's"], rows))


if __name__ == "__main__":
    main()
