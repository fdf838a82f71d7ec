"""The headline: the speed-up over the faster peer, for both kinds of pool at several sizes."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import product
from statistics import geometric_mean, median

from benchmarks.contenders import DAEMON, OURS, Setup
from benchmarks.plan import Plan, note
from benchmarks.report import draw_chart, speed_up, table, times
from benchmarks.runner import Runner, opened, take_turns
from envserver_client.system.machine import usable_cores

GAMES = (
    "Pong",
    "Breakout",
    "SpaceInvaders",
    "Seaquest",
    "MsPacman",
    "Qbert",
    "BeamRider",
    "Enduro",
)
SIZES = (1, 8, 64)
SB3_ROW = "Breakout, as SB3 trains it"
"""It has a row of its own in each table, and no part in the means."""

Cell = tuple[int, str]
"""A number of envs, and a game."""
Rates = dict[str, float]
"""Steps a second, by contender."""


def speed(plan: Plan) -> str:
    games, sizes = plan.games or GAMES, plan.num_envs or SIZES
    rows = [*games, SB3_ROW] if "Breakout" in games else games
    cells = list(product(sizes, rows))
    runs: list[dict[Cell, Rates]] = []
    reply_bytes: dict[Cell, float] = {}
    with ExitStack() as stack:
        # A peer takes most of a minute to open and warm up 64 envs, so it stays for every run.
        peers = {
            (size, game): stack.enter_context(
                opened(_setups(plan, plan.peers, game, size), plan.timing)
            )
            for size, game in cells
        }
        for _ in range(plan.runs):
            runs.append({cell: _race(plan, cell, peers[cell], reply_bytes) for cell in cells})

    def median_speed_up(name: str, cell: Cell) -> float:
        return median(speed_up(run[cell], name) for run in runs)

    def summary(name: str, size: int) -> str:
        means = [geometric_mean(speed_up(run[size, g], name) for g in games) for run in runs]
        return f"{median(means):.1f} ({min(means):.1f} to {max(means):.1f})"

    largest = max(sizes)
    rates = {
        game: {name: median(run[largest, game][name] for run in runs) for name in runs[0][cells[0]]}
        for game in rows
    }
    title = f"{largest} envs on {usable_cores()} cores, synchronous"
    draw_chart({game: rates[game] for game in games}, title, plan.output / "speed.png")
    columns = list(product(OURS, sizes))
    return "\n\n".join(
        [
            f"Speed-up over the faster peer: the median of {plan.runs} runs, and their range.",
            table(["Envs", *OURS], [[str(n), *(summary(name, n) for name in OURS)] for n in sizes]),
            table(
                ["Speed-up", *(f"{name}, {size}" for name, size in columns)],
                [[g, *(times(median_speed_up(name, (n, g))) for name, n in columns)] for g in rows],
            ),
            table(
                [f"Steps/s, {largest} envs", *rates[games[0]], "Bytes a step"],
                [[game, *rates[game].values(), reply_bytes[largest, game]] for game in rows],
            ),
        ]
    )


def _setups(plan: Plan, names: Sequence[str], row: str, size: int) -> list[Setup]:
    if row != SB3_ROW:
        return plan.setups(names, row, size)
    return [replace(each, sb3=True) for each in plan.setups(names, "Breakout", size)]


def _race(plan: Plan, cell: Cell, peers: list[Runner], reply_bytes: dict[Cell, float]) -> Rates:
    size, game = cell
    with opened(_setups(plan, OURS, game, size), plan.timing) as ours:
        take_turns([*ours, *peers], plan.timing)
        served = ours[OURS.index(DAEMON)]
        reply_bytes[cell] = served.total("bytes_received") / served.total("steps")
    rates = {runner.setup.contender: runner.rate for runner in (*ours, *peers)}
    note(f"{size} envs of {game}", rates)
    return rates
