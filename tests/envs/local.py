"""A shard in this process: the envs of a pool, without the cost of starting a worker."""

from typing import NamedTuple

import numpy as np

from envserver.factory import ShardFactory
from envserver_client import table as t
from envserver_client.options.reading import check_options
from envserver_client.options.settings import ResetRule
from envserver_client.pool.moves import Reset


class Seen(NamedTuple):
    """What a move gave. After a same-step reset, `restarted` has the new stacks by env."""

    obs: np.ndarray
    table: np.ndarray
    restarted: dict

    @property
    def rewards(self):
        return self.table[t.REWARD].view(np.float64)

    @property
    def terminated(self):
        return self.table[t.TERMINATED] != 0

    @property
    def truncated(self):
        return self.table[t.TRUNCATED] != 0

    @property
    def newest(self):
        """The observations that the learner acts on next."""
        return np.stack([self.restarted.get(env, stack) for env, stack in enumerate(self.obs)])


class Local:
    def __init__(self, env_id, num_envs=1, **options):
        factory = ShardFactory([env_id] * num_envs, check_options(options), 0, False, bool)
        self._shard = factory.make(range(num_envs))
        self.batch, self.num_envs = self._shard.batch, num_envs
        self.settings, self.action_space = self.batch.settings, self.batch.action_space

    def reset(self, seed=None):
        seeds = [None if seed is None else seed + env for env in range(self.num_envs)]
        return self._seen(self._shard.reset(None, Reset(seeds, None, ResetRule.NEW_GAME)))

    def step(self, actions):
        return self._seen(self._shard.step(None, np.asarray(actions)))

    def ram(self, env=0):
        return self.batch.call(env, "ram", [], {})

    def _seen(self, moved):
        first, *restarts = self._shard.updates(moved)
        shape = (-1, *self.batch.observation_space.shape)
        restarted = {}
        for update in restarts:
            restarted = dict(zip(update.rows.tolist(), update.stacks.reshape(shape), strict=True))
        return Seen(first.stacks.reshape(shape), first.table, restarted)
