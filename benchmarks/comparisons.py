"""The comparisons beside the headline. Each gives a section of the report, in Markdown."""

from dataclasses import replace
from statistics import geometric_mean

from benchmarks.contenders import DAEMON, GYMNASIUM, IN_PROCESS, OURS, VARIANTS, Setup
from benchmarks.plan import TYPICAL_GAME, Plan, note
from benchmarks.report import speed_up, table, times
from benchmarks.runner import race
from benchmarks.speed import GAMES as HEADLINE_GAMES
from envserver_client.catalogue.games import GAMES


def modes(plan: Plan) -> str:
    """Synchronous beside overlapped steps, with latency and start-up."""
    game, size = (plan.games or ["Pong"])[0], (plan.num_envs or [64])[0]
    setups = [
        replace(setup, overlapped=overlapped)
        for setup in plan.setups([*OURS, *plan.peers], game, size)
        for overlapped in (False, True)
    ]
    setups += plan.setups([GYMNASIUM], game, size)
    with race(setups, plan.timing, time_start_up=True) as runners:
        rows = [
            [
                runner.setup.contender,
                runner.setup.batch_size,
                f"{runner.rate / runners[0].rate:.2f}",
                *(f"{1e3 * runner.latency(percentile):.2g}" for percentile in (50, 99)),
                f"{runner.start_up:.2g}",
            ]
            for runner in runners
        ]
    calls = "Median call, ms", "99th percentile, ms"
    return table([game, "Envs in a call", "Relative steps/s", *calls, "Start-up, s"], rows)


def memory(plan: Plan) -> str:
    """What one more env costs, as the growth in proportional set size between two pool sizes."""
    game, rows = (plan.games or [TYPICAL_GAME])[0], []
    timing = replace(plan.timing, warm_up=min(plan.timing.warm_up, 100))
    cases = [(name, "native", 256, 1024) for name in OURS]
    cases += [(name, "ale", 8, 32) for name in (DAEMON, *plan.peers)]
    for name, engine, few, many in cases:
        used = []
        for size in (few, many):
            with race([Setup(name, game, size, False, plan.address, engine)], timing) as (runner,):
                used.append(
                    [sum(p.memory_full_info().pss for p in ps) for ps in runner.processes()]
                )
        learner, workers = ((b - a) / (many - few) / 1e3 for a, b in zip(*used, strict=True))
        label = f"{name}, {engine} engine" if name in OURS else name
        rows.append([label, workers or "", learner, workers + learner])
    return table(["kB for each added env", "In the workers", "In the learner", "Total"], rows)


def fallback(plan: Plan) -> str:
    """The ale engine beside ale-py's own vector env."""
    return _by_game(replace(plan, engine="ale", peers=["ale-py"]), HEADLINE_GAMES, 32)


def sweep(plan: Plan) -> str:
    """The speed-up on every game."""
    return _by_game(plan, tuple(game.name for game in GAMES.values()), 64)


def variants(plan: Plan) -> str:
    """Colour frames and the portable path, beside peers that make their usual gray frames."""
    return _by_game(plan, HEADLINE_GAMES, 32, (IN_PROCESS, *VARIANTS))


def _by_game(
    plan: Plan, games: tuple[str, ...], num_envs: int, ours: tuple[str, ...] = OURS
) -> str:
    size, ratios = (plan.num_envs or [num_envs])[0], {}
    for game in plan.games or games:
        with race(plan.setups([*ours, *plan.peers], game, size), plan.timing) as runners:
            rates = {runner.setup.contender: runner.rate for runner in runners}
        note(game, rates)
        ratios[game] = [speed_up(rates, name) for name in ours]
    means = [geometric_mean(column) for column in zip(*ratios.values(), strict=True)]
    rows = [*sorted(ratios.items(), key=lambda row: row[1]), ("Geometric mean", means)]
    return table(
        [f"Speed-up, {size} envs", *ours], [[game, *map(times, row)] for game, row in rows]
    )
