"""The observation cache: the client's copy of each env's latest stack, results and extras."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import ProtocolError
from envserver_client.frames.deltas import Bytes, most_bytes
from envserver_client.frames.rings import Out
from envserver_client.frames.stacks import Stacks
from envserver_client.pool.layout import Layout
from envserver_client.protocol.messages import decompress
from envserver_client.protocol.pickles import dump_for_worker
from envserver_client.protocol.states import pack_state
from envserver_client.protocol.updates import WIRE_INT, Update, checksum
from envserver_client.protocol.values import pack_exactly
from envserver_client.table import Ints, Rows

_CACHE_BYTES = 3 << 20
"""Larger results, with the last one and the rings, leave a usual processor's cache anyway."""


class Ending(NamedTuple):
    """The last step of an episode, which a same-step reset has since covered."""

    column: Ints
    stack: Bytes
    extras: dict[str, Any]


class ObservationCache:
    def __init__(self, layout: Layout, space: Space[Any], stacks: Sequence[Stacks]) -> None:
        """`stacks` has one for each shard."""
        self.num_envs = layout.num_envs
        self.table = t.new_table(self.num_envs)
        self.extras: dict[str, NDArray[Any]] = {}
        self.endings: dict[int, Ending] = {}
        """By env. Each lasts until its env moves again."""
        self.has_frames = stacks[0].size > 0
        """False if the observations are not arrays, and travel among the extras."""
        self.shape: Any = space.shape if self.has_frames else (0,)
        self.dtype: Any = space.dtype if self.has_frames else np.uint8
        self.past_cache = self.num_envs * stacks[0].depth * stacks[0].size > _CACHE_BYTES
        self.shards = [ShardCache(self, *pair) for pair in zip(layout.shards, stacks, strict=True)]
        self._layout = layout

    def new_stacks(self, count: int) -> NDArray[Any]:
        return np.empty((count, *self.shape), self.dtype)

    def read(self, ids: Ints | None, out: Out = None) -> NDArray[Any]:
        """A copy of the stacks of these envs, in this order, or of all."""
        out = self.new_stacks(len(self._layout.listed(ids))) if out is None else out
        for piece in self._layout.split(ids):
            rings = self.shards[piece.shard].stacks.rings
            rings.read(piece.rows, *piece.destination(out), self.past_cache)
        return out


class ShardCache:
    """In each method, `out` and `places` say where the stacks go, as in `Rings`."""

    def __init__(self, pool: ObservationCache, envs: range, stacks: Stacks) -> None:
        self.envs, self.stacks = envs, stacks
        self._rings, self._past_cache = stacks.rings, pool.past_cache
        self._span = slice(envs.start, envs.stop)
        self._table = pool.table[:, self._span]
        self._table_bytes = self._table.nbytes
        self._delta_bytes = most_bytes(len(envs), stacks.size)
        self._num_envs, self._extras, self._endings = pool.num_envs, pool.extras, pool.endings

    def prepare(self, rows: Rows, out: Out, places: Rows) -> None:
        """Do what can be done for a step's stacks before its result is known."""
        self._rings.prepare(rows, out, places, self._past_cache)

    def apply(self, updates: Sequence[Update], out: Out, places: Rows, prepared: bool) -> None:
        """Take in what a step, reset or restore did."""
        moved = updates[0]
        self.drop_endings(moved.rows)
        self._take(moved, out, places, prepared)
        for restart in updates[1:]:
            self._keep_endings(restart.rows)
            turns = np.searchsorted(self._listed(moved.rows), self._listed(restart.rows))
            self._take(restart, out, turns if places is None else places[turns], False)

    def apply_plain_step(self, table: bytes, delta: bytes, out: Out) -> None:
        """`apply` for the compressed parts of a prepared step of every env, with no extras."""
        if self._endings:
            self.drop_endings(None)
        try:
            results = np.ndarray(self._table.shape, WIRE_INT, decompress(table, self._table_bytes))
            delta = decompress(delta, self._delta_bytes)
            self._rings.patch(None, delta, results[t.MARK], out, None)
        except (ValueError, TypeError) as error:
            raise ProtocolError(f"An update does not fit its envs: {error}") from None
        self._table[...] = results

    def drop_endings(self, rows: Rows) -> None:
        for env in self._listed(rows) if self._endings else ():
            self._endings.pop(env, None)

    def _keep_endings(self, rows: Rows) -> None:
        for env, stack in zip(self._listed(rows), self.stacks.read(rows), strict=True):
            extras = {name: each[env : env + 1].copy()[0] for name, each in self._extras.items()}
            self._endings[env] = Ending(self._table[:, env - self.envs.start].copy(), stack, extras)

    def _take(self, update: Update, out: Out, places: Rows, prepared: bool) -> None:
        rows, table, pixels, extras = update
        if isinstance(pixels, bytes):
            try:
                if not prepared:
                    self.prepare(rows, out, places)
                self._rings.patch(rows, pixels, table[t.MARK], out, places)
            except ValueError as error:
                raise ProtocolError(f"An update does not fit its envs: {error}") from None
        else:
            if pixels.ndim == 3:
                self.stacks.write(rows, pixels)
            else:
                self._rings.push(rows, pixels, table[t.MARK])
            self._rings.read(rows, out, places, self._past_cache)
        self.take_results(rows, table, extras)

    def take_results(self, rows: Rows, table: Ints, extras: dict[str, Any]) -> None:
        """All of an update but its pixels."""
        self._table[:, t.select(rows)] = table
        for name, entries in extras.items():
            if isinstance(entries, list):
                entries = np.fromiter(entries, object, len(entries))
            if name not in self._extras:
                empty = np.zeros((self._num_envs, *entries.shape[1:]), entries.dtype)
                self._extras.setdefault(name, empty)  # another shard's thread may be here too
            self._extras[name][self._span][t.select(rows)] = entries

    def _listed(self, rows: Rows) -> Sequence[int]:
        return self.envs if rows is None else [self.envs.start + row for row in rows.tolist()]

    def abandon(self, rows: Rows) -> None:
        """As the shard does when an env raises."""
        self._rings.finish()
        self._table[t.PHASE, t.select(rows)] = t.UNSTARTED

    def checksum(self) -> int:
        return checksum(self._table, self.stacks)

    def placeholder_states(self, seeds: Sequence[int | None]) -> list[bytes]:
        """States for envs that have no snapshots: what the learner last saw, and a new seed."""
        observations = self._extras.get("observations")
        states, pack = [], partial(pack_exactly, dump=dump_for_worker)
        for row, stack in enumerate(self.stacks.read(None)):
            newest = stack[-1].tobytes() if observations is None else observations[self.envs[row]]
            env = {"phase": int(self._table[t.PHASE, row]), "newest": newest, "seed": seeds[row]}
            states.append(pack_state(env, stack, pack))
        return states
