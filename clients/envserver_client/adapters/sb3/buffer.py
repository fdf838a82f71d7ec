"""Stable-Baselines3's replay buffer, with each frame kept once, compressed.

SB3's own code adds and samples everything. It is only given a key in place of each observation.
"""

from typing import Any

import gymnasium
import numpy as np
from stable_baselines3.common import buffers

from envserver_client.errors import ArgumentError
from envserver_client.options.settings import real, whole
from envserver_client.replay.steps import check_space
from envserver_client.replay.store import Store

_KEYS = gymnasium.spaces.Box(0, 2**62, (1,), np.int64)
_SWEEP = 64


class ReplayBuffer(buffers.ReplayBuffer):
    """For `replay_buffer_class`. With `n_steps` above 1, it is SB3's `NStepReplayBuffer`."""

    def __init__(
        self,
        buffer_size: int,
        observation_space: Any,
        action_space: Any,
        device: Any = "auto",
        n_envs: int = 1,
        optimize_memory_usage: bool = False,
        handle_timeout_termination: bool = True,
        n_steps: int = 1,
        gamma: float = 0.99,
    ) -> None:
        space = check_space("observation", observation_space)
        self.n_steps, self.gamma = whole(1)("n_steps", n_steps), real(0, 1)("gamma", gamma)
        if n_steps > 1 and optimize_memory_usage:
            raise ArgumentError(
                "Leave optimize_memory_usage off with n_steps. It saves nothing here."
            )
        flags = optimize_memory_usage, handle_timeout_termination
        super().__init__(buffer_size, _KEYS, action_space, device, n_envs, *flags)
        self.observation_space, self.obs_shape = space, space.shape or (1,)
        self._store, self._ids = Store(n_envs, self.obs_shape, space.dtype), np.arange(n_envs)

    @property
    def nbytes(self) -> int:
        arrays = (each for each in vars(self).values() if isinstance(each, np.ndarray))
        return self._store.nbytes + sum(array.nbytes for array in arrays)

    def add(self, obs: Any, next_obs: Any, action: Any, reward: Any, done: Any, infos: Any) -> None:
        store, ids, count = self._store, self._ids, self.n_envs
        if np.size(obs) == np.size(next_obs) == count * np.prod(store.shape):
            obs, next_obs = (np.reshape(each, (count, *store.shape)) for each in (obs, next_obs))
        stacks = store.checked("obs", obs, count), store.checked("next_obs", next_obs, count)
        keys, next_keys = (store.push(ids, *stacks)[0] * count + ids)[:, :, None]
        if self.full and self.pos % _SWEEP == 0:
            oldest = self.observations[(self.pos + 1) % self.buffer_size, :, 0]
            store.forget_before(ids, oldest // count)
        # It would reshape a discrete observation to `obs_shape`, which is a key's shape too.
        super().add(keys, next_keys, action, reward, done, infos)

    def _get_samples(self, batch_inds: Any, env: Any = None) -> Any:
        base: Any = buffers.NStepReplayBuffer if self.n_steps > 1 else buffers.ReplayBuffer
        samples = base._get_samples(self, batch_inds, env)
        ends, ids = np.divmod(samples.observations.cpu().numpy()[:, 0], self.n_envs)
        next_ends = samples.next_observations.cpu().numpy()[:, 0] // self.n_envs
        obs, next_obs = (
            self.to_torch(stacks if env is None else env.normalize_obs(stacks), copy=False)
            for stacks in self._store.read(ids, ends, next_ends)
        )
        return samples._replace(observations=obs, next_observations=next_obs)

    @staticmethod
    def _normalize_obs(obs: Any, env: Any = None) -> Any:
        """SB3 calls this on the keys."""
        return obs
