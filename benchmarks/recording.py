"""Recordings: their size, what recording costs a pool, and how fast they play."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import envserver
from benchmarks.plan import Plan
from benchmarks.report import table

_GAME = "Seaquest"  # its 18 actions take the most bits
_STEPS_A_ROUND = 84_000
_LAP_STEPS = 1024


def recording(plan: Plan) -> str:
    game, rows = (plan.games or [_GAME])[0], []
    for size in plan.num_envs or (1, 8, 64, 1024):
        with TemporaryDirectory() as folder:
            rows.append([str(size), *_figures(plan, game, size, Path(folder))])
    heading = "MB for a million steps", "Steps/s while recording", "Steps/s of the replay"
    return table([f"Envs of {game}, against a plain pool", *heading], rows)


def _figures(plan: Plan, game: str, size: int, folder: Path) -> list[str]:
    """The pools of each pair play the same moves, in short turns."""
    lap = max(1, _LAP_STEPS // size)
    laps = _STEPS_A_ROUND * plan.timing.rounds // (lap * size) // (4 if size == 1 else 1)
    with ExitStack() as stack:
        plain, again, recorded = (
            stack.enter_context(envserver.make(game, size, num_workers=0)) for _ in range(3)
        )
        recorder = envserver.Recorder(recorded, folder / "run")
        cost = _relative_rate(_player(recorder), _player(plain), lap, laps)
        recorder.stop()
        steps = envserver.Recording(folder / "run").steps()
        speed = _relative_rate(lambda: next(steps), _player(again), lap, laps)
        if list(steps):  # which makes its last check
            raise ValueError("The recording has too many steps.")
    megabytes = (folder / "run").stat().st_size / (lap * laps * size)
    return [f"{figure:.2f}" for figure in (megabytes, cost, speed)]


def _player(envs: Any) -> Callable[[], Any]:
    envs.reset(seed=0)
    rng, choices = np.random.default_rng(0), envs.single_action_space.n
    blocks = iter(lambda: list(rng.integers(choices, size=(256, envs.num_envs))), None)
    script = (actions for block in blocks for actions in block)
    return lambda: envs.step(next(script))


def _relative_rate(ours: Callable[[], Any], plain: Callable[[], Any], lap: int, laps: int) -> float:
    """The median over stretches that are long enough to hold the recorder's writes."""
    seconds = np.zeros((laps, 2))
    for turn in range(laps):
        for side in (0, 1) if turn % 2 else (1, 0):
            step, started = (ours, plain)[side], time.perf_counter()
            for _ in range(lap):
                step()
            seconds[turn, side] = time.perf_counter() - started
    return float(median(each[:, 1].sum() / each[:, 0].sum() for each in np.array_split(seconds, 9)))
