"""The EnvPool adapter, with what Tianshou's `AsyncCollector` needs beyond EnvPool's API."""

from typing import Any

import numpy as np
from typing_extensions import Unpack

from envserver_client.adapters.envpool.config import Config
from envserver_client.adapters.envpool.flavours import GymnasiumEnvPool
from envserver_client.options.declared import explains
from envserver_client.pool.guard import guarded
from envserver_client.pool.results import Infos

__all__ = ["make_async_envs"]


class AsyncEnvs(GymnasiumEnvPool):
    """Its infos are an array with a dict for each row."""

    @property
    @guarded
    def waiting_id(self) -> list[int]:
        """The envs whose steps are yet to be received."""
        waiting: list[int] = np.flatnonzero(self._operations.steps.pending()).tolist()
        return waiting

    def reset(self, env_id: Any = None, *, seed: Any = None, options: Any = None) -> Any:
        obs, info = super().reset(env_id, seed=seed, options=options)
        return obs, self._received(info)

    @guarded
    def step(self, action: Any, id: Any = None) -> Any:
        """With no action, only receive."""
        if action is not None:
            self._send(action, id)
        *result, info = self._receive()
        return *result, self._received(info)

    def _received(self, info: Infos) -> Any:
        del info["players"]
        rows = zip(*info.values(), strict=True)
        return np.array([dict(zip(info, row, strict=True)) for row in rows])


@explains(Config)
def make_async_envs(task_id: str, **config: Unpack[Config]) -> AsyncEnvs:
    """As `envpool.make_gymnasium`, for a pool with a `batch_size`."""
    return AsyncEnvs(task_id, dict(config))
