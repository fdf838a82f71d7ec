"""Spares the envs that have finished their games, under wrappers that must step them all."""

import numpy as np

from envserver_client.pool.base import RECEIVE
from envserver_client.pool.moves import Move, Reset, Restore
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv


class Resting:
    """A step of all envs moves only some. Each of the others gives its last result again."""

    def __init__(self, envs: RemoteVectorEnv) -> None:
        self._pool, self._operations = envs._pool, envs._operations
        self._moving = np.arange(envs.num_envs)
        self._num_envs, self._start = envs.num_envs, self._operations.steps.start
        if envs.single_action_space.shape is not None:
            self._operations.steps.start = self._start_some

    def note(self, active: Ints, ended: Flags) -> None:
        """An env rests only after a step that ended nothing, or wrappers would see endless ends."""
        if len(active) < len(self._moving):
            self._moving = np.union1d(active, self._moving[ended[self._moving]])

    def _start_some(self, move: Move) -> None:
        if (
            len(self._moving) == self._num_envs
            or isinstance(move.order, Reset | Restore)
            or not (move.ids is None or np.array_equal(move.ids, np.arange(self._num_envs)))
        ):
            return self._start(move)
        actions = np.asarray(self._pool.check_step(None, move.order))
        self._start(some := Move(self._moving, actions[self._moving], awaited=True))
        if not some.finished:
            self._pool.finish(some, RECEIVE)
        move.out, move.error, move.finished = None, some.error, True

    def close(self) -> None:
        self._operations.steps.start = self._start
        self._operations.results.forget()  # a device has stacked the repeated frames
        if not self._pool.closed:
            self._pool.call_deadline = None
            self._pool.settle()
