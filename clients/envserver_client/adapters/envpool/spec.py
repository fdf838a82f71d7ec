"""EnvPool's `EnvSpec`: what a pool with some configuration is like."""

from collections import namedtuple
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from envserver_client.protocol.spaces import make_box


class Players(NamedTuple):
    env_id: Any


class State(NamedTuple):
    """An observation of the dm flavour."""

    env_id: Any
    players: Players
    obs: Any
    lives: Any
    reward: Any
    terminated: Any
    ram: Any


class EnvSpec:
    reward_threshold = None

    def __init__(self, task_id: str, config: dict[str, Any], actions: int) -> None:
        self.id, self._config = task_id, config
        planes = config["stack_num"] * (1 if config["gray_scale"] else 3)
        shape = planes, config["img_height"], config["img_width"]
        self.observation_space = make_box(0, 255, tuple(map(int, shape)), np.uint8)
        self.action_space: spaces.Discrete[Any] = spaces.Discrete(actions)
        self.gymnasium_observation_space = self.observation_space
        self.gymnasium_action_space = self.action_space

    @property
    def config(self) -> Any:
        """A named tuple."""
        make: Any = namedtuple
        return make("Config", self._config)(**self._config)

    def observation_spec(self) -> State:
        from dm_env import specs

        env_id = specs.BoundedArray((), np.int32, 0, self._config["num_envs"] - 1, "env_id")
        return State(
            env_id=env_id,
            players=Players(env_id),
            obs=specs.BoundedArray(self.observation_space.shape, np.uint8, 0, 255, "obs"),
            lives=specs.Array((), np.int32, "lives"),
            reward=specs.Array((), np.float32, "reward"),
            terminated=specs.DiscreteArray(2, np.int32, "terminated"),
            ram=specs.BoundedArray((128,), np.uint8, 0, 255, "ram"),
        )

    def action_spec(self) -> Any:
        from dm_env import specs

        return specs.DiscreteArray(int(self.action_space.n), np.int32, "action")

    def __repr__(self) -> str:
        return repr(self.config).replace("Config", "AtariEnvSpec", 1)
