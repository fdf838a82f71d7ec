"""EnvPool's dm_env flavour."""

from typing import Any, NamedTuple

import dm_env
import numpy as np
from dm_env import specs

from envserver_client.adapters.envpool.core import EnvPool, Result
from envserver_client.protocol.errors import ArgumentError


class Players(NamedTuple):
    env_id: Any


class State(NamedTuple):
    env_id: Any
    players: Players
    obs: Any
    lives: Any
    reward: Any
    terminated: Any
    ram: Any


class DmEnvPool(EnvPool, dm_env.Environment):  # type: ignore[misc]
    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        if not config.get("info_ram", True):
            raise ArgumentError("The dm flavour's observations hold the RAM: drop info_ram.")
        super().__init__(task_id, config)
        self._lives = np.zeros(len(self), np.int32)

    def reset(self, env_id: Any = None) -> Any:
        return self._shaped(self._reset(env_id))

    def _shaped(self, result: Result) -> Any:
        obs, reward, terminated, truncated, info, first = result
        ids, lives, last = info["env_id"], info["lives"], terminated | truncated
        kinds = np.full(len(ids), dm_env.StepType.MID, np.int32)
        kinds[first], kinds[last] = dm_env.StepType.FIRST, dm_env.StepType.LAST
        goes_on = ~last
        if self.config["zero_discount_on_life_loss"]:
            goes_on &= first | (lives == self._lives[ids])
        self._lives[ids] = lives
        players = Players(info["players"]["env_id"])
        state = State(ids, players, obs, lives, info["reward"], info["terminated"], info["ram"])
        return dm_env.TimeStep(kinds, reward, goes_on.astype(np.float32), state)

    def observation_spec(self) -> State:
        env_id = specs.BoundedArray((), np.int32, 0, len(self) - 1, "env_id")
        return State(
            env_id=env_id,
            players=Players(env_id),
            obs=specs.BoundedArray(self._observations.shape, np.uint8, 0, 255, "obs"),
            lives=specs.Array((), np.int32, "lives"),
            reward=specs.Array((), np.float32, "reward"),
            terminated=specs.DiscreteArray(2, np.int32, "terminated"),
            ram=specs.BoundedArray((128,), np.uint8, 0, 255, "ram"),
        )

    def action_spec(self) -> Any:
        actions: Any = self.pool.single_action_space
        return specs.DiscreteArray(int(actions.n), np.int32, "action")
