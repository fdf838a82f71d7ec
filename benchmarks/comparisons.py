"""The comparisons. Each gives a section of the report, in Markdown."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from statistics import geometric_mean

from benchmarks.contenders import GYMNASIUM, OURS, VECTOR_PEERS, WRAPPERS, Setup
from benchmarks.report import draw_chart, lead, table, times
from benchmarks.runner import STACK_SHAPE, Runner, best_of, both_ways, daemon, race
from envserver.envs.games import GAMES
from envserver.system import usable_cores

HEADLINE_GAMES = (
    "Pong",
    "Breakout",
    "SpaceInvaders",
    "Seaquest",
    "MsPacman",
    "Qbert",
    "BeamRider",
    "Enduro",
)
_TYPICAL_GAME = "SpaceInvaders"
_SIZES = (1, 2, 4, 8, 16, 32, 64, 256, 1024)
_PEER_SIZES = (1, 8, 32)  # a peer takes minutes to open 1,024 envs, and is no faster for them
_CEILING_ENVS = 256


@dataclass(frozen=True)
class Plan:
    address: str
    games: Sequence[str]
    """Empty for each comparison's own."""
    num_envs: int
    peers: Sequence[str]
    engine: str
    seconds: float
    rounds: int
    output: Path

    def setups(self, names: Sequence[str], game: str, num_envs: int) -> list[Setup]:
        more = {"address": self.address, "engine": self.engine}
        return [setup for name in names for setup in both_ways(name, game, num_envs, **more)]

    def at_their_best(self, names: Sequence[str], game: str, num_envs: int) -> list[Setup]:
        """Each contender's faster way, synchronous or overlapped."""
        overlapping = [name for name in names if name != GYMNASIUM]
        with race(self.setups(overlapping, game, num_envs), self.seconds, self.rounds) as runners:
            _note("choosing", {_way(runner.setup): runner.rate for runner in runners})
            chosen = [runner.setup for runner in best_of(runners).values()]
        return chosen + self.setups([n for n in names if n not in overlapping], game, num_envs)


def _way(setup: Setup) -> str:
    return f"{setup.contender} ({'overlapped' if setup.overlapped else 'synchronous'})"


def _note(topic: str, rates: dict[str, float]) -> None:
    print(f"{topic}:", ", ".join(f"{n} {rate:,.0f}" for n, rate in rates.items()), file=sys.stderr)


def _rates(runners: Sequence[Runner]) -> dict[str, float]:
    return {name: runner.rate for name, runner in best_of(runners).items()}


def _timings(runner: Runner) -> list[object]:
    calls = [f"{1e3 * runner.latency(percentile):.1f}" for percentile in (50, 99)]
    opened = f"{runner.wait_until_open()[0]:.1f}"
    return [_way(runner.setup), runner.setup.batch_size, *calls, opened]


def speed(plan: Plan) -> str:
    """Steps a second against every peer, with latency, start-up and bytes."""
    games = plan.games or HEADLINE_GAMES
    setups = plan.setups([OURS, *plan.peers], games[0], plan.num_envs)
    columns: dict[Setup, list[float]] = {setup: [] for setup in setups}
    sizes: list[float] = []
    details: list[list[object]] = []
    for game in games:
        entrants = [replace(setup, game=game) for setup in setups]
        with race(entrants, plan.seconds, plan.rounds, time_start_up=not details) as runners:
            for column, runner in zip(columns.values(), runners, strict=True):
                column.append(runner.rate)
            sizes.append(runners[0].total("bytes_received") / runners[0].total("steps"))
            details = details or list(map(_timings, runners))
            _note(game, {_way(runner.setup): runner.rate for runner in runners})
    # Sorted, so that each contender is left with the way that is faster over all the games.
    best = {s.contender: columns[s] for s in sorted(setups, key=lambda s: prod(columns[s]))}
    rates = {
        game: {setup.contender: best[setup.contender][row] for setup in setups}
        for row, game in enumerate(games)
    }
    leads = [lead(each) for each in rates.values()]
    figures = [[*column, geometric_mean(column)] for column in (*columns.values(), leads, sizes)]
    lines = [
        [name, *row, times(ratio), size]
        for name, *row, ratio, size in zip([*games, "Geometric mean"], *figures, strict=True)
    ]
    setting = f"{plan.num_envs} envs on {usable_cores()} cores, envserver over TCP"
    title = f"{times(geometric_mean(leads))} the fastest peer: {setting}"
    draw_chart(rates, title, plan.output / "speed.png")
    heading = ["Steps/s", *map(_way, setups), "Lead", "Bytes a step"]
    saving = prod(STACK_SHAPE) * len(sizes) / sum(sizes)
    return "\n\n".join(
        [
            table(heading, lines),
            f"On average that is {saving:.0f} times fewer bytes than whole stacks.",
            table(
                [games[0], "Batch", "Median call, ms", "99th percentile, ms", "Start-up, s"],
                details,
            ),
        ]
    )


def scaling(plan: Plan) -> str:
    """Synchronous steps a second from 1 to 1,024 envs, against each peer at its best."""
    game, rows = (plan.games or [_TYPICAL_GAME])[0], []
    names = [*plan.peers, WRAPPERS]
    for size in _SIZES:
        present = [name for name in names if size in ((1,) if name == WRAPPERS else _PEER_SIZES)]
        setups = plan.setups([OURS], game, size)[:1] + plan.setups(present, game, size)
        with race(setups, plan.seconds, plan.rounds, time_start_up=not present) as runners:
            rates, ours = _rates(runners), runners[0]
            opened = "" if present else f"{ours.wait_until_open()[0]:.1f}"
            against = [
                *(rates.get(name, "") for name in names),
                times(lead(rates)) if present else "",
            ]
            rows.append([size, ours.rate, f"{1e3 * ours.latency(50):.2f}", opened, *against])
        _note(f"{size} envs", rates)
    return table(
        [f"{game} envs", "envserver steps/s", "Median call, ms", "Start-up, s", *names, "Lead"],
        rows,
    )


def memory(plan: Plan) -> str:
    """What one more env costs, as the growth in proportional set size between two pool sizes."""
    game, rows = (plan.games or [_TYPICAL_GAME])[0], []
    ours = [Setup(OURS, game, 0, address=plan.address, engine=each) for each in ("native", "ale")]
    for setup in [*ours, *(Setup(name, game, 0) for name in plan.peers)]:
        few, many = (256, 1024) if setup is ours[0] else (8, 32)
        used = []
        for size in (few, many):
            with race([replace(setup, num_envs=size)], plan.seconds, plan.rounds) as (runner,):
                used.append(
                    [sum(p.memory_full_info().pss for p in ps) for ps in runner.processes()]
                )
        learner, workers = ((b - a) / (many - few) / 1e3 for a, b in zip(*used, strict=True))
        name = f"{OURS}, {setup.engine} engine" if setup in ours else setup.contender
        rows.append([name, workers or "", learner, workers + learner])
    return table(["kB an added env", "In workers", "In the learner", "In all"], rows)


def ceiling(plan: Plan) -> str:
    """Transport and client alone, with an engine that only shows a film."""
    rows = []
    with daemon(worker_module="benchmarks.idle_worker") as address:
        setups = both_ways(OURS, (plan.games or [_TYPICAL_GAME])[0], _CEILING_ENVS, address=address)
        with race(setups, plan.seconds, plan.rounds) as runners:
            for runner in runners:
                per_core = runner.total("steps") / runner.total("cpu_seconds")
                rows.append([_way(runner.setup), runner.rate, per_core])
    return table(
        [f"{_CEILING_ENVS} idle envs", "Steps/s", "Steps per second of the client's CPU"], rows
    )


def sweep(plan: Plan) -> str:
    """The lead on every game."""
    chosen = plan.at_their_best([OURS, *plan.peers], _TYPICAL_GAME, plan.num_envs)
    rates = {}
    for game in plan.games or [game.name for game in GAMES.values()]:
        with race([replace(s, game=game) for s in chosen], plan.seconds, plan.rounds) as runners:
            rates[game] = _rates(runners)
        _note(game, rates[game])
    order = sorted(rates, key=lambda game: lead(rates[game]))
    rows = [[game, *rates[game].values(), times(lead(rates[game]))] for game in order]
    mean = geometric_mean(map(lead, rates.values()))
    summary = f"Over {len(rates)} games the geometric mean of the lead is {times(mean)}."
    return f"{summary}\n\n{table(['Steps/s', *map(_way, chosen), 'Lead'], rows)}"


COMPARISONS: dict[str, Callable[[Plan], str]] = {
    each.__name__: each for each in (speed, scaling, memory, ceiling, sweep)
}
PEERS = (*VECTOR_PEERS, GYMNASIUM)
