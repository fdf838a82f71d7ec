"""Tree search: restore states from an archive, step each, and save the results."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from statistics import fmean, geometric_mean
from typing import Any

import ale_py
import numpy as np

import envserver
from benchmarks.contenders import OURS, STICKY
from benchmarks.plan import Plan, note
from benchmarks.report import table, times
from benchmarks.speed import GAMES
from envserver_client.catalogue.games import find_game

Expand = Callable[[], None]
"""Expands a batch of nodes."""

BATCH, ARCHIVE_BATCHES, STEPS_APART = 64, 16, 40


def _ours(envs: envserver.RemoteVectorEnv, sizes: list[int]) -> Expand:
    """The archive holds states from 64 games, at 16 moments of each. Children replace parents."""
    rng, choices = np.random.default_rng(0), len(envs.call("get_action_meanings", env_ids=0)[0])
    archive: list[envserver.Snapshot] = []
    envs.reset(seed=0)
    for _ in range(ARCHIVE_BATCHES):
        for _ in range(STEPS_APART):
            envs.step(rng.integers(choices, size=BATCH))
        archive += envs.snapshot()
    sizes += (len(each._states[0]) for each in archive)

    def expand() -> None:
        nodes = rng.integers(len(archive), size=BATCH).tolist()
        envs.restore([archive[node] for node in nodes])
        envs.step(rng.integers(choices, size=BATCH))
        for node, child in zip(nodes, envs.snapshot(), strict=True):
            archive[node] = child

    return expand


def _ale_py(game: str) -> Expand:
    """It does less than we do: it reads one gray screen, and neither pools, resizes nor stacks."""
    ale, rng = ale_py.ALEInterface(), np.random.default_rng(0)
    ale.setFloat("repeat_action_probability", STICKY)
    ale.loadROM(find_game(game).rom_path)
    choices, screen = ale.getMinimalActionSet(), ale.getScreenGrayscale()

    def step(choice: int) -> ale_py.ALEState:
        if ale.game_over():
            ale.reset_game()
        for _ in range(4):
            ale.act(choices[choice])
        ale.getScreenGrayscale(screen)
        return ale.cloneState(include_rng=True)

    archive = list(map(step, rng.integers(len(choices), size=BATCH * ARCHIVE_BATCHES).tolist()))

    def expand() -> None:
        for node, choice in rng.integers((len(archive), len(choices)), size=(BATCH, 2)).tolist():
            ale.restoreState(archive[node])
            archive[node] = step(choice)

    return expand


def _rates(plan: Plan, game: str, sizes: list[int]) -> dict[str, float]:
    """Nodes a second, with the learner, its thread and its worker all on one core."""
    options: dict[str, Any] = {"repeat_action_probability": STICKY, "engine": plan.engine}
    with ExitStack() as stack:
        pools = [
            stack.enter_context(
                envserver.connect(plan.address, game, BATCH, num_workers=1, **options)
            ),
            stack.enter_context(
                envserver.make(game, BATCH, num_workers=0, num_threads=1, **options)
            ),
        ]
        cores = os.sched_getaffinity(0)
        for process in (os.getpid(), pools[0].stats()["workers"][0]["pid"]):
            for thread in os.listdir(f"/proc/{process}/task"):
                os.sched_setaffinity(int(thread), {min(cores)})
        stack.callback(os.sched_setaffinity, 0, cores)
        expanders = {name: _ours(envs, sizes) for name, envs in zip(OURS, pools, strict=True)}
        expanders["ale-py"] = _ale_py(game)
        laps: dict[str, list[tuple[int, float]]] = {name: [] for name in expanders}
        for name, expand in [*expanders.items()] * (plan.timing.rounds + 1):
            started, batches = time.perf_counter(), 0
            while (spent := time.perf_counter() - started) < plan.timing.seconds:
                expand()
                batches += 1
            laps[name].append((batches * BATCH, spent))
    totals = {name: np.sum(theirs[1:], axis=0) for name, theirs in laps.items()}
    return {name: nodes / seconds for name, (nodes, seconds) in totals.items()}


def search(plan: Plan) -> str:
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    rows = {}
    for game in plan.games or GAMES:
        sizes: list[int] = []
        rates = _rates(plan, game, sizes)
        note(game, rates)
        rows[game] = [*(rates[name] / rates["ale-py"] for name in OURS), fmean(sizes)]
    rows["Geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    return table(
        ["Speed-up in nodes a core", *OURS, "Bytes a state"],
        [[game, *map(times, row[:-1]), row[-1]] for game, row in rows.items()],
    )
