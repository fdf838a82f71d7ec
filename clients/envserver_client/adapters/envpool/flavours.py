"""EnvPool's Gymnasium flavour, and the legacy gym one. In both, the spaces are one env's."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np

from envserver_client.adapters.envpool.core import EnvPool, Result
from envserver_client.errors import ArgumentError
from envserver_client.options.arguments import read_reset_options
from envserver_client.pool.guard import guarded
from envserver_client.vector_base import VectorEnv

if TYPE_CHECKING:
    _Env = object  # its members have other types than a vector env's
else:
    _Env = gymnasium.Env


class GymnasiumEnvPool(EnvPool, VectorEnv, _Env):
    """As in EnvPool, both kinds of Gymnasium's wrappers take it."""

    closed = False

    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        if not config.get("gym_reset_return_info", True):
            raise ArgumentError("Gymnasium's reset always returns infos. Use env_type='gym'.")
        super().__init__(task_id, {"gym_reset_return_info": True, **config})
        self.observation_space = self.single_observation_space = self.spec.observation_space
        self.action_space = self.single_action_space = self.pool.single_action_space
        self.metadata = dict(self.pool.metadata)

    @guarded
    def reset(self, env_id: Any = None, *, seed: Any = None, options: Any = None) -> Any:
        if seed is not None:
            self.seed(seed)
        if options and options.get("reset_mask") is not None:
            options = {**options, "reset_mask": np.asarray(options["reset_mask"], bool)}
            mask, options = read_reset_options(options, len(self))
            if env_id is not None:
                raise ArgumentError("Give env_id or a reset_mask, not both.")
            assert mask is not None
            env_id = np.flatnonzero(mask)
        if unknown := sorted(set(options or ()) - {"reset_mask"}):
            raise ArgumentError(f"EnvPool's only reset option is reset_mask, not {unknown[0]!r}.")
        result = self._reset(env_id)
        return result.obs, result.info

    def _shaped(self, result: Result) -> Any:
        return tuple(result)


class GymEnvPool(EnvPool):
    """Its spaces are those of the `gym` package, which old scripts insist on, if it is there."""

    reward_range = (-np.inf, np.inf)

    def __init__(self, task_id: str, config: dict[str, Any]) -> None:
        spaces: Any = gymnasium.spaces
        if find_spec("gym"):
            import gym

            spaces = gym.spaces
        super().__init__(task_id, config)
        actions: Any = self.pool.single_action_space
        self.observation_space = spaces.Box(0, 255, self.spec.observation_space.shape, np.uint8)
        self.action_space = spaces.Discrete(int(actions.n))
        self.single_observation_space = self.observation_space
        self.single_action_space = self.action_space
        self.metadata = {"render_modes": ["rgb_array"]}

    @property
    def unwrapped(self) -> "GymEnvPool":
        return self

    @guarded
    def reset(self, env_id: Any = None) -> Any:
        result = self._reset(env_id)
        return (result.obs, result.info) if self.config["gym_reset_return_info"] else result.obs

    def _shaped(self, result: Result) -> Any:
        obs, reward, terminated, truncated, info = result
        return obs, reward, terminated | truncated, {**info, "TimeLimit.truncated": truncated}
