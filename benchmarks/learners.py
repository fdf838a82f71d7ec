"""envserver inside learners: a jitted scan, and the training of Stable-Baselines3's PPO."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from importlib import import_module
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.contenders import IN_PROCESS, OURS, STICKY
from benchmarks.plan import Plan, note
from benchmarks.report import table, times
from benchmarks.speed import GAMES
from envserver_client.adapters import envpool as adapter
from envserver_client.catalogue.games import find_game
from envserver_client.system.machine import usable_cores

_SCAN_STEPS = 16
_PPO = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "clip_range": 0.1, "ent_coef": 0.01}
"""RL Zoo's settings for Atari."""


def _scanner(envs: Any) -> Callable[[], int]:
    """Gives a function that plays at random in one jitted scan, and returns its count of steps."""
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
    import envpool

    size, rows = (plan.num_envs or [32])[0], {}
    config = {"num_envs": size, "repeat_action_probability": STICKY, "use_fire_reset": False}
    for game in plan.games or GAMES:
        task = f"{find_game(game).name}-v5"
        with ExitStack() as stack:
            pools = [
                stack.enter_context(adapter.make_gymnasium(task, address=plan.address, **config)),
                stack.enter_context(adapter.make_gymnasium(task, num_workers=0, **config)),
                envpool.make_gymnasium(task, num_threads=min(size, usable_cores()), **config),
            ]
            scanners = dict(zip((*OURS, "EnvPool"), map(_scanner, pools), strict=True))
            for run in [*scanners.values()] * (plan.timing.warm_up // _SCAN_STEPS + 1):
                run()
            steps, seconds = dict.fromkeys(scanners, 0), dict.fromkeys(scanners, 0.0)
            for name, run in [*scanners.items()] * plan.timing.rounds:
                started = time.perf_counter()
                while (spent := time.perf_counter() - started) < plan.timing.seconds:
                    steps[name] += run()
                seconds[name] += spent
        rates = {name: steps[name] / seconds[name] for name in scanners}
        note(game, rates)
        rows[game] = [rates[name] / rates["EnvPool"] for name in OURS]
    rows["Geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    heading = [f"Speed-up in a jitted scan, {size} envs", *OURS]
    return table(heading, [[game, *map(times, row)] for game, row in rows.items()])


class _Trainer:
    """PPO on these envs, with a clock on the whole and one on the envs' part."""

    def __init__(self, envs: Any) -> None:
        from stable_baselines3 import PPO

        self.steps, self.seconds, self.env_seconds = 0, 0.0, 0.0
        for name in ("step_async", "step_wait"):
            setattr(envs, name, self._timed(getattr(envs, name)))
        settings: dict[str, Any] = _PPO
        self._model = PPO("CnnPolicy", envs, seed=0, **settings)

    def _timed(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = method(*arguments)
            self.env_seconds += time.perf_counter() - started
            return result

        return timed

    def update(self) -> None:
        started = time.perf_counter()
        self._model.learn(1, reset_num_timesteps=False)  # one rollout, and its training
        self.seconds += time.perf_counter() - started
        self.steps += self._model.n_steps * self._model.n_envs


def training(plan: Plan) -> str:
    """The learners take turns, an update each. The first of each is not timed."""
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    from envserver_client.adapters.sb3 import make_atari_vec_env

    import_module("ale_py")  # it registers its ids
    env_id = find_game((plan.games or ["Breakout"])[0]).fast_id(4)
    size = (plan.num_envs or [8])[0]
    every: dict[str, Any] = {
        "SB3's own": VecFrameStack(make_atari_env(env_id, size, seed=0), 4),
        IN_PROCESS: make_atari_vec_env(env_id, size, seed=0, num_workers=0),
        OURS[0]: make_atari_vec_env(env_id, size, seed=0, address=plan.address),
    }
    trainers = {name: _Trainer(envs) for name, envs in every.items()}
    for trainer in trainers.values():
        trainer.update()
        trainer.steps, trainer.seconds, trainer.env_seconds = 0, 0.0, 0.0
    for trainer in [*trainers.values()] * plan.runs:
        trainer.update()
    for envs in every.values():
        envs.close()
    own = trainers["SB3's own"]
    rows = [
        [
            name,
            t.steps / t.seconds,
            times(own.seconds / t.seconds),
            f"{t.env_seconds / t.seconds:.0%}",
        ]
        for name, t in trainers.items()
    ]
    return table([f"PPO, {size} envs", "Training steps/s", "Speed-up", "Time in the envs"], rows)
