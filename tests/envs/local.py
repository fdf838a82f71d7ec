"""A shard in this process: the envs of a pool, without the cost of starting a worker."""

from typing import NamedTuple

import numpy as np

from envserver.atari.batch import AtariBatch
from envserver.atari.plan import make_plan
from envserver.envs.shard import Shard
from envserver_client import table as t
from envserver_client.options.settings import ResetRule, check_options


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
        plan = make_plan([env_id] * num_envs, check_options(options))
        self.batch = AtariBatch(plan, range(num_envs), [0] * num_envs)
        self.num_envs, self.settings = num_envs, plan.settings
        self.action_space = self.batch.action_space
        self._shard = Shard(self.batch, range(num_envs))

    def reset(self, seed=None):
        seeds = [None if seed is None else seed + env for env in range(self.num_envs)]
        return self._seen(self._shard.reset(None, seeds, None, ResetRule.NEW_GAME))

    def step(self, actions):
        return self._seen(self._shard.step(None, np.asarray(actions)))

    def ram(self, env=0):
        return self.batch.call(env, "ram", [], {})

    def _seen(self, updates):
        moved, *restarts = self._shard.whole(self._shard.stream(updates))
        shape = (-1, *self.batch.observation_space.shape)
        restarted = {}
        for update in restarts:
            restarted = dict(zip(update.rows.tolist(), update.pixels.reshape(shape), strict=True))
        return Seen(moved.pixels.reshape(shape), moved.table, restarted)
