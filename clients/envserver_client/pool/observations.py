"""The observation cache: the client's copy of each env's latest stack, results and extras."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver_client.protocol import table as t
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.frames import Stacks
from envserver_client.protocol.messages import Message
from envserver_client.protocol.states import pack_state
from envserver_client.protocol.table import Ints, Rows
from envserver_client.protocol.updates import Update, checksum, unpack_updates

_CACHE_BYTES = 3 << 20
"""Larger results, with the last one and the ring, leave a usual processor's cache anyway."""


class Ending(NamedTuple):
    """The last step of an episode, which a same-step reset has since covered."""

    column: Ints
    stack: Bytes
    extras: dict[str, Any]


class ObservationCache:
    def __init__(self, shards: Sequence[range], depth: int, frame_bytes: int) -> None:
        self.num_envs = shards[-1].stop
        self.table = t.new_table(self.num_envs)
        self.extras: dict[str, NDArray[Any]] = {}
        self.endings: dict[int, Ending] = {}
        """By env. Each lasts until its env moves again."""
        self.shards = [ShardCache(self, envs, depth, frame_bytes) for envs in shards]
        self._stack_shape = depth, frame_bytes
        self._shard_of = np.repeat(np.arange(len(shards)), list(map(len, shards)))

    def new_stacks(self, count: int) -> Bytes:
        return np.empty((count, *self._stack_shape), np.uint8)

    def read(self, ids: Ints | None) -> Bytes:
        """A copy of the stacks of these envs, in this order, or of all."""
        ids = np.arange(self.num_envs) if ids is None else ids
        out, owners = self.new_stacks(len(ids)), self._shard_of[ids]
        start = 0
        for stop in [*(np.flatnonzero(owners[1:] != owners[:-1]) + 1).tolist(), len(ids)]:
            shard, run = self.shards[owners[start]], ids[start:stop]
            whole = len(run) == len(shard.envs) and run.tolist() == list(shard.envs)
            shard.stacks.read(None if whole else run - shard.envs.start, out[start:stop])
            start = stop
        return out


class ShardCache:
    def __init__(self, pool: ObservationCache, envs: range, depth: int, frame_bytes: int) -> None:
        self.envs = envs
        self.stacks = Stacks(len(envs), depth, frame_bytes)
        self._past_cache = pool.num_envs * depth * frame_bytes > _CACHE_BYTES
        self._span = slice(envs.start, envs.stop)
        self._table = pool.table[:, self._span]
        self._num_envs, self._extras, self._endings = pool.num_envs, pool.extras, pool.endings

    def apply(self, reply: Message, out: Bytes | None) -> None:
        """Take in a reply's updates. If `out` is given, every env moved: fill it."""
        moved, *restarts = unpack_updates(reply, self.stacks)
        if self._endings:
            for env in self._endings.keys() & self._listed(moved.rows):
                del self._endings[env]
        self._take(moved, out)
        for restart in restarts:
            stacks = self.stacks.read(restart.rows)
            for env, stack in zip(self._listed(restart.rows), stacks, strict=True):
                extras = {
                    name: each[env : env + 1].copy()[0] for name, each in self._extras.items()
                }
                column = self._table[:, env - self.envs.start].copy()
                self._endings[env] = Ending(column, stack, extras)
            self._take(restart, None)
            if out is not None:
                out[t.select(restart.rows)] = self.stacks.read(restart.rows)

    def _take(self, update: Update, out: Bytes | None) -> None:
        rows, table, pixels, extras = update
        self._table[:, t.select(rows)] = table
        if pixels.ndim == 3:
            self.stacks.write(rows, pixels)
            if out is not None:
                out[:] = pixels
        elif out is None:
            self.stacks.push_delta(rows, pixels, table[t.MARK])
        else:
            self.stacks.advance(pixels, table[t.MARK], out, self._past_cache)
        for name, entries in extras.items():
            if isinstance(entries, list):
                entries = np.fromiter(entries, object, len(entries))
            if name not in self._extras:
                self._extras[name] = np.zeros((self._num_envs, *entries.shape[1:]), entries.dtype)
            self._extras[name][self._span][t.select(rows)] = entries

    def _listed(self, rows: Rows) -> Sequence[int]:
        return self.envs if rows is None else [self.envs.start + row for row in rows.tolist()]

    def abandon(self, rows: Rows) -> None:
        """As the worker does when an env raises."""
        self._table[t.PHASE, t.select(rows)] = t.UNSTARTED

    def checksum(self) -> int:
        return checksum(self._table, self.stacks)

    def placeholder_states(self) -> list[bytes]:
        """States for envs that have no snapshots: only what the learner last saw of them."""
        observations = self._extras.get("observations")
        states = []
        for row, stack in enumerate(self.stacks.read(None)):
            newest = stack[-1].tobytes() if observations is None else observations[self.envs[row]]
            states.append(
                pack_state({"phase": int(self._table[t.PHASE, row]), "newest": newest}, stack)
            )
        return states
