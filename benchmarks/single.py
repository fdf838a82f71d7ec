"""One env that a program steps itself: ale-py's, beside the same on the native engine."""

import time
from collections.abc import Callable
from itertools import cycle
from statistics import geometric_mean
from typing import Any

import ale_py
import gymnasium
import numpy as np
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import envserver
from benchmarks.plan import Plan
from benchmarks.report import table, times
from benchmarks.runner import Timing
from benchmarks.speed import GAMES
from envserver_client.catalogue.games import find_game

Step = Callable[[], None]


def _actions(choices: int) -> Any:
    return cycle(np.random.default_rng(0).integers(choices, size=997).tolist())


def _wrapped(game: str, ours: bool) -> Step:
    bare = gymnasium.make(f"{'envserver' if ours else 'ALE'}/{game}-v5", frameskip=1)
    env: Any = FrameStackObservation(AtariPreprocessing(bare), 4)
    env.reset(seed=0)
    actions = _actions(env.action_space.n)

    def step() -> None:
        if any(env.step(next(actions))[2:4]):
            env.reset()

    return step


def _bare(game: str, ours: bool) -> Step:
    ale = envserver.ALEInterface() if ours else ale_py.ALEInterface()
    ale.setInt("random_seed", 0)
    ale.loadROM(find_game(game).rom_path)
    choices = ale.getMinimalActionSet()
    actions = _actions(len(choices))

    def step() -> None:
        action = choices[next(actions)]
        for _ in range(4):
            ale.act(action)
        if ale.game_over():
            ale.reset_game()

    return step


def _speed_up(ours: Step, theirs: Step, timing: Timing) -> float:
    steps, seconds = [0, 0], [0.0, 0.0]
    for step in (ours, theirs) * timing.warm_up:
        step()
    for side, step in [(0, ours), (1, theirs)] * timing.rounds:
        started = time.perf_counter()
        while (spent := time.perf_counter() - started) < timing.seconds:
            step()
            steps[side] += 1
        seconds[side] += spent
    return steps[0] / seconds[0] / (steps[1] / seconds[1])


def single(plan: Plan) -> str:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    kinds, rows = {"Gymnasium's wrappers": _wrapped, "Bare act": _bare}, {}
    for game in (find_game(name).name for name in plan.games or GAMES):
        rows[game] = [_speed_up(k(game, True), k(game, False), plan.timing) for k in kinds.values()]
    rows["Geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    return table(["Speed-up, one env", *kinds], [[k, *map(times, row)] for k, row in rows.items()])
