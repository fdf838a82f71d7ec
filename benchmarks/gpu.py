"""Feeding a device: PyTorch's tensors, a jitted scan, and the example's time to a score.

Without a GPU, the CPU stands in for the device, and the rows that need a real one are skipped.
"""

import csv
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from itertools import cycle, product
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import numpy as np

import envserver
from benchmarks.contenders import IN_PROCESS, OURS, STICKY
from benchmarks.plan import TYPICAL_GAME, Plan, note
from benchmarks.report import draw_curves, table, times
from benchmarks.speed import GAMES
from envserver_client.adapters import envpool as adapter
from envserver_client.catalogue.games import find_game
from envserver_client.system.machine import usable_cores

Player = Callable[[], int]
"""It plays for a moment, and returns its count of steps."""

_SCAN_STEPS = 16
_SEEDS = 5
_BARE = "The bare pool"
_EXAMPLE = Path(__file__).parents[1] / "clients" / "examples" / "ppo.py"


def gpu(plan: Plan) -> str:
    return "\n\n".join([_tensors(plan), _time_to_score(plan), xla(plan)])  # JAX takes most memory


def _rates(plan: Plan, players: Mapping[str, Player], size: int) -> dict[str, float]:
    """Each one's median steps/s, over turns that alternate."""
    for play in players.values():
        played = 0
        while played < plan.timing.warm_up * min(size, 128):
            played += play()
    rates: dict[str, list[float]] = {name: [] for name in players}
    for name, play in [*players.items()] * plan.timing.rounds * plan.runs:
        steps, started = 0, time.perf_counter()
        while (spent := time.perf_counter() - started) < plan.timing.seconds:
            steps += play()
        rates[name].append(steps / spent)
    return {name: median(each) for name, each in rates.items()}


def _stepper(step: Callable[[Any], Any], size: int, choices: int) -> Player:
    script = cycle(np.random.default_rng(0).integers(choices, size=(997, size)))

    def play() -> int:
        step(next(script))
        return size

    return play


def _open_envpool(game: str, size: int) -> Any:
    import envpool

    return envpool.make_gymnasium(**_config(game, size), num_threads=min(size, usable_cores()))


def _config(game: str, size: int) -> dict[str, Any]:
    sticky = {"repeat_action_probability": STICKY, "use_fire_reset": False}
    return {"task_id": f"{find_game(game).name}-v5", "num_envs": size, **sticky}


def _tensors(plan: Plan) -> str:
    import torch

    game, has_gpu = (plan.games or [TYPICAL_GAME])[0], torch.cuda.is_available()
    torch.set_num_threads(1)
    rows = []
    for size in plan.num_envs or ((8, 64, 256, 1024) if has_gpu else (8,)):
        with envserver.make(game, size, num_workers=0, repeat_action_probability=STICKY) as pool:
            rates = _rates(plan, _uploaders(pool, game, has_gpu), size)
        added = 1e6 * size * (1 / rates["TorchVectorEnv"] - 1 / rates[_BARE])
        rows.append([str(size), *rates.values(), added])
    device = torch.cuda.get_device_name() if has_gpu else "the CPU, as there is no GPU"
    return table([f"Steps/s onto {device}", *rates, "µs that TorchVectorEnv adds"], rows)


def _uploaders(pool: Any, game: str, has_gpu: bool) -> dict[str, Player]:
    """Each step ends when its stacks are on the device. The pool's rows share its envs."""
    import torch

    from envserver_client.adapters.torch import TorchVectorEnv

    envs = TorchVectorEnv(pool, "cuda" if has_gpu else "cpu")
    envs._use_device()
    envs.reset(seed=0)
    steps: dict[str, Callable[[Any], Any]] = {_BARE: pool.step, "TorchVectorEnv": envs.step}
    if has_gpu:
        pinned = torch.empty(pool.observation_space.shape, dtype=torch.uint8, pin_memory=True)
        out, peer = pinned.numpy(), _open_envpool(game, pool.num_envs)
        peer.reset()
        steps["TorchVectorEnv"] = lambda actions: (envs.step(actions), torch.cuda.synchronize)[1]()
        steps["A pinned `out`"] = lambda actions: (pool.step(actions, out=out), pinned.cuda())
        steps["EnvPool"] = lambda actions: torch.from_numpy(peer.step(actions)[0]).cuda()
    choices = pool.single_action_space.n
    return {name: _stepper(step, pool.num_envs, choices) for name, step in steps.items()}


def _scanner(envs: Any) -> Player:
    import jax

    envs.reset()
    handle, _, _, step = envs.xla()
    rng, shape = np.random.default_rng(0), (_SCAN_STEPS, len(envs))

    def play(handle: Any, actions: Any) -> Any:
        handle, (stacks, *_) = step(handle, actions)
        return handle, stacks

    scan = jax.jit(lambda script: jax.lax.scan(play, handle, script)[1])

    def run() -> int:
        script = rng.integers(envs.action_space.n, size=shape, dtype=np.int32)
        scan(script).block_until_ready()
        return script.size

    return run


def xla(plan: Plan) -> str:
    """A scan that keeps every observation, through the EnvPool adapter and EnvPool's own `xla`."""
    import jax

    on_gpu, tables = jax.default_backend() == "gpu", []
    for size in plan.num_envs or ((128, 1024) if on_gpu else (32,)):
        rows = {game: _scan_ratios(plan, game, size) for game in plan.games or GAMES}
        rows["Geometric mean"] = list(map(geometric_mean, zip(*rows.values(), strict=True)))
        heading = f"Speed-up in a jitted scan on the {'GPU' if on_gpu else 'CPU'}, {size} envs"
        lines = [[game, *map(times, row)] for game, row in rows.items()]
        tables.append(table([heading, *OURS, "In process, against the bare pool"], lines))
    return "\n\n".join(tables)


def _scan_ratios(plan: Plan, game: str, size: int) -> list[float]:
    config = _config(game, size)
    with ExitStack() as stack:
        served, local, bare = (
            stack.enter_context(adapter.make_gymnasium(**config, **place))
            for place in ({"address": plan.address}, {"num_workers": 0}, {"num_workers": 0})
        )
        bare.reset()
        scanners = map(_scanner, (served, local, _open_envpool(game, size)))
        players = dict(zip((*OURS, "EnvPool"), scanners, strict=True))
        players[_BARE] = _stepper(bare.pool.step, size, bare.spec.action_space.n)
        rates = _rates(plan, players, size)
    note(game, rates)
    return [*(rates[name] / rates["EnvPool"] for name in OURS), rates[IN_PROCESS] / rates[_BARE]]


def _time_to_score(plan: Plan) -> str:
    import torch

    if not torch.cuda.is_available():
        return "The example's times to a score are skipped, as there is no GPU."
    rows, curves = [], {}
    for game, sticky in product(("Pong", "Breakout"), (0.0, STICKY)):
        runs = [train(game, sticky, seed, plan.output) for seed in range(_SEEDS)]
        seconds, rates, theirs = zip(*runs, strict=True)
        name = game + ", with sticky actions" * bool(sticky)
        each = ", ".join(f"{time:.0f}" for time in seconds)
        rows.append([name, f"{median(seconds):.0f}", each, median(rates)])
        curves[name] = theirs
    draw_curves(curves, torch.cuda.get_device_name(), plan.output / "training.png")
    return table(["PPO to its target", "Median seconds", "By seed", "Steps/s"], rows)


def train(
    game: str, sticky: float, seed: int, folder: Path, *flags: str
) -> tuple[float, float, list[tuple[float, float]]]:
    """The seconds to the target, which are infinite for a miss; the steps/s; and the curve."""
    log = folder / f"{game}-{sticky}-{seed}.csv"
    flags += "--sticky", str(sticky), "--seed", str(seed), "--log", str(log)
    printed = subprocess.check_output([sys.executable, _EXAMPLE, game, *flags], text=True)
    seconds, rate = map(float, re.findall(r"took ([\d.]+) s, at (\d+)", printed)[0])
    rows = csv.DictReader(log.read_text().splitlines())
    curve = [(float(row["seconds"]), float(row["mean_score"])) for row in rows]
    return seconds if "reaches the target" in printed else float("inf"), rate, curve
