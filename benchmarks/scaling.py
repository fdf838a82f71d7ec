"""What more cores gain, and what stands in their way."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import geometric_mean, median

from benchmarks.contenders import DAEMON, IN_PROCESS, Setup
from benchmarks.plan import TYPICAL_GAME, Plan
from benchmarks.report import draw_lines, table, times
from benchmarks.runner import daemon, race
from benchmarks.speed import GAMES
from envserver_client.system.machine import usable_cores

_ENVS_A_CORE = 32
_UNEVEN = ("Othello", "MarioBros")


def scaling(plan: Plan) -> str:
    """Steps/s of one pool against its threads and its workers, up to this machine's cores."""
    cores, game = usable_cores(), (plan.games or [TYPICAL_GAME])[0]
    size = (plan.num_envs or [_ENVS_A_CORE * cores])[0]
    counts = sorted({min(1 << power, cores, size) for power in range(cores.bit_length() + 1)})
    local, served, *peers = plan.setups([IN_PROCESS, DAEMON, *plan.peers], game, size)
    rates: dict[str, list[float]] = {}
    for count in counts:
        setups = {
            "Threads in process": replace(local, threads=count),
            "Threads of one worker": replace(served, workers=1, threads=count),
            "Workers of one thread": replace(served, workers=count, threads=1),
            **{f"{peer.contender}'s threads": replace(peer, threads=count) for peer in peers},
        }
        with race([*setups.values()], plan.timing) as runners:
            for name, runner in zip(setups, runners, strict=True):
                rates.setdefault(name, []).append(runner.rate)
    title = f"{size} envs of {game} on {cores} cores"
    draw_lines(counts, rates, title, plan.output / "scaling.png")
    return table([f"Steps/s, {title}", *map(str, counts)], [[k, *v] for k, v in rates.items()])


def balance(plan: Plan) -> str:
    """A pool whose slow games all start on one of two threads, beside one with an even deal."""
    games, size = tuple(plan.games or _UNEVEN), (plan.num_envs or [64])[0]
    even = games * (size // len(games))
    setup = replace(plan.setups([IN_PROCESS], games[0], len(even))[0], threads=2)
    setups = [replace(setup, games=each) for each in (tuple(sorted(even, key=games.index)), even)]
    row = [" then ".join(f"{len(even) // len(games)} {game}" for game in games)]
    return table(["Games", "Against the same dealt evenly"], [[*row, times(_ratio(plan, setups))]])


def keys(plan: Plan) -> str:
    """A daemon with keys, beside one without."""
    rows = []
    with daemon() as address:
        for size in plan.num_envs or (8, 64):
            ratios = []
            for game in plan.games or GAMES:
                (keyed,) = plan.setups([DAEMON], game, size)
                ratios.append(_ratio(plan, [keyed, replace(keyed, address=address, keys=False)]))
            rows.append([str(size), *map(times, (geometric_mean(ratios), min(ratios)))])
    return table(["Envs", "With keys against without", "In the worst game"], rows)


def _ratio(plan: Plan, pair: Sequence[Setup]) -> float:
    """The median, over turns that lie side by side."""
    with race(pair, replace(plan.timing, rounds=plan.timing.rounds * plan.runs)) as (ours, base):
        laps = zip(ours.laps, base.laps, strict=True)
        return median(a.steps / a.seconds / (b.steps / b.seconds) for a, b in laps)
