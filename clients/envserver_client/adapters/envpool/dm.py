"""EnvPool's dm_env flavour."""

from typing import Any

import dm_env
import numpy as np

from envserver_client import table as t
from envserver_client.adapters.envpool.core import EnvPool, Result
from envserver_client.adapters.envpool.spec import Players, State
from envserver_client.adapters.forms import table_of
from envserver_client.errors import ArgumentError
from envserver_client.pool.guard import guarded
from envserver_client.table import Ints


class DmEnvPool(EnvPool, dm_env.Environment):  # type: ignore[misc]
    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        if not config.get("info_ram", True):
            raise ArgumentError("The dm flavour's observations hold the RAM: drop info_ram.")
        super().__init__(task_id, config)
        self._before = t.new_table(len(self))
        """The pool's table, with each env's column as it was when its latest step began."""

    def _before_step(self, ids: Ints | None) -> None:
        envs = t.select(ids)
        if not self._operations.steps.pending()[envs].any():  # or else the step will be refused
            self._before[:, envs] = table_of(self.pool)[:, envs]

    @guarded
    def reset(self, env_id: Any = None) -> Any:
        return self._shaped(self._reset(env_id))

    def _shaped(self, result: Result) -> Any:
        obs, reward, terminated, truncated, info = result
        ids, lives, last = info["env_id"], info["lives"], terminated | truncated
        first = (info["elapsed_step"] == 0) | (self._before[t.PHASE, ids] == t.ENDED)
        kinds = np.full(len(ids), dm_env.StepType.MID, np.int32)
        kinds[first], kinds[last] = dm_env.StepType.FIRST, dm_env.StepType.LAST
        goes_on = ~last
        if self.config["zero_discount_on_life_loss"]:
            goes_on &= first | (lives == self._before[t.LIVES, ids])
        players = Players(info["players"]["env_id"])
        state = State(ids, players, obs, lives, info["reward"], info["terminated"], info["ram"])
        return dm_env.TimeStep(kinds, reward, goes_on.astype(np.float32), state)

    def observation_spec(self) -> Any:
        return self.spec.observation_spec()

    def action_spec(self) -> Any:
        return self.spec.action_spec()
