"""envserver inside a learner: the training of Stable-Baselines3's PPO."""

import time
from collections.abc import Callable
from importlib import import_module
from typing import Any

from benchmarks.contenders import IN_PROCESS, OURS
from benchmarks.plan import Plan
from benchmarks.report import table, times
from envserver_client.catalogue.games import find_game

_PPO = {"n_steps": 128, "n_epochs": 4, "batch_size": 256, "clip_range": 0.1, "ent_coef": 0.01}
"""RL Zoo's settings for Atari."""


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
