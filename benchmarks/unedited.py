"""Programs for the peers, run unedited under `envserver run`; and continuous actions."""

import subprocess
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from statistics import geometric_mean, median
from typing import IO, Any, cast

import numpy as np

import envserver
from benchmarks.contenders import STICKY
from benchmarks.plan import Plan
from benchmarks.report import table, times
from benchmarks.runner import Timing
from benchmarks.speed import GAMES
from envserver_client.catalogue.games import find_game
from envserver_client.system.machine import usable_cores

_CHECKED_STEPS = 200
_CONTINUOUS_GAMES = "Breakout", "Pong", "Kaboom", "Seaquest", "SpaceInvaders", "MsPacman"
_OPENINGS = {
    "AtariVectorEnv": """
from ale_py import AtariVectorEnv
envs = AtariVectorEnv({rom!r}, {size}, repeat_action_probability={sticky})
envs.reset(seed=0)
choices = envs.single_action_space.n
""",
    "EnvPool": """
import envpool
envs = envpool.make("{name}-v5", "gymnasium", num_envs={size}, repeat_action_probability={sticky})
envs.reset()
choices = envs.action_space.n
""",
}
_LOOP = """
import itertools, sys, time, zlib, numpy as np
script, digest = itertools.cycle(np.random.default_rng(0).integers(choices, size=(997, {size}))), 0
for _ in range({warm_up}):
    obs, *rest, info = envs.step(next(script))
    for array in (obs, *rest):
        digest = zlib.crc32(array[np.argsort(info["env_id"])], digest)
print(digest, flush=True)
for seconds in map(float, sys.stdin):
    steps, started = 0, time.perf_counter()
    while (spent := time.perf_counter() - started) < seconds:
        obs = envs.step(next(script))[0]
        steps += 1
    print(steps / spent, flush=True)
"""


def unedited(plan: Plan) -> str:
    size, rows = (plan.num_envs or [16])[0], {}
    for game in map(find_game, plan.games or GAMES):
        names = {"rom": game.rom_id, "name": game.name, "size": size, "sticky": STICKY}
        programs = [
            (each + _LOOP).format(**names, warm_up=plan.timing.warm_up)
            for each in _OPENINGS.values()
        ]
        rows[game.name] = [_speed_up(program, plan) for program in programs]
    return _with_means([f"Speed-up under `envserver run`, {size} envs", *_OPENINGS], rows)


@contextmanager
def _running(*command: str) -> Iterator[tuple[IO[str], IO[str]]]:
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        yield cast(IO[str], process.stdin), cast(IO[str], process.stdout)


def _speed_up(program: str, plan: Plan) -> float:
    def rate(requests: IO[str], answers: IO[str]) -> float:
        print(plan.timing.seconds, file=requests, flush=True)
        return float(answers.readline())

    with (
        _running(sys.executable, "-m", "envserver", "run", "-c", program) as ours,
        _running(sys.executable, "-c", program) as theirs,
    ):
        if int(ours[1].readline()) != int(theirs[1].readline()):
            raise ValueError(f"This program's bytes differ under `envserver run`:{program}")
        return median(rate(*ours) / rate(*theirs) for _ in range(plan.timing.rounds * plan.runs))


def continuous(plan: Plan) -> str:
    """In process, beside the ale engine at its fastest: with a worker for each core."""
    size, rows = (plan.num_envs or [16])[0], {}
    options: dict[str, Any] = {"continuous": True, "repeat_action_probability": STICKY}
    for game in plan.games or _CONTINUOUS_GAMES:
        with ExitStack() as stack:
            connect = partial(envserver.connect, plan.address, num_workers=usable_cores())
            pools = (
                stack.enter_context(envserver.make(game, size, num_workers=0, **options)),
                stack.enter_context(connect(game, size, engine="ale", **options)),
            )
            space: Any = pools[0].single_action_space
            shape = _CHECKED_STEPS, size, 3
            script = np.random.default_rng(0).uniform(space.low, space.high, shape).astype("f4")
            if _digest(pools[0], script) != _digest(pools[1], script):
                raise ValueError(f"The engines' bytes differ in {game}.")
            turns = range(plan.timing.rounds * plan.runs)
            ours, theirs = (partial(_rate, envs, script, plan.timing) for envs in pools)
            rows[game] = [median(ours() / theirs() for _ in turns)]
    return _with_means([f"Continuous actions, {size} envs", "Against the ale engine"], rows)


def _digest(envs: Any, script: Any) -> int:
    digest = zlib.crc32(envs.reset(seed=0)[0])
    for actions in script:
        for array in envs.step(actions)[:4]:
            digest = zlib.crc32(array, digest)
    return digest


def _rate(envs: Any, script: Any, timing: Timing) -> float:
    steps, started = 0, time.perf_counter()
    while (spent := time.perf_counter() - started) < timing.seconds:
        envs.step(script[steps % len(script)])
        steps += 1
    return steps / spent


def _with_means(heading: list[str], rows: dict[str, list[float]]) -> str:
    rows["Geometric mean"] = list(map(geometric_mean, zip(*rows.values(), strict=True)))
    return table(heading, [[game, *map(times, row)] for game, row in rows.items()])
