"""The observation cache: the client's copy of each env's latest stack and other outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import EnvServerError, ProtocolError
from envserver_client.frames.decoder import Target
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.rings import Out
from envserver_client.frames.stacks import Stacks
from envserver_client.pool.arrays import Recycler
from envserver_client.pool.layout import Layout
from envserver_client.protocol.messages import Message
from envserver_client.protocol.pickles import dump_for_worker
from envserver_client.protocol.states import pack_state
from envserver_client.protocol.updates import (
    DELTA,
    MISFITS,
    Aux,
    Update,
    checksum,
    count_updates,
    ended_in,
    unpack_aux,
    unpack_stacks,
)
from envserver_client.protocol.values import Load, pack_exactly
from envserver_client.table import Ints, Rows

_CACHE_BYTES = 3 << 20
"""Larger results, with the last one and the rings, leave a usual processor's cache anyway."""


class Loader(Protocol):
    """Loads the objects among a reply's auxiliary outputs."""

    @property
    def load(self) -> Load: ...

    def sifted(self, aux: dict[str, Any]) -> dict[str, Any]: ...


class Endings(NamedTuple):
    """For each env, the last step of its latest episode, if a same-step reset has covered that."""

    table: Ints
    stacks: Bytes
    aux: dict[str, NDArray[Any]]


class ObservationCache:
    def __init__(
        self, layout: Layout, space: Space[Any], depth: int, frame_bytes: int, same_step: bool
    ) -> None:
        self.num_envs = count = layout.num_envs
        self.table = t.new_table(count)
        self.stacks = Stacks.new(count, depth, frame_bytes)
        self.aux: dict[str, NDArray[Any]] = {}
        final_stacks = np.zeros((count * same_step, depth, frame_bytes), np.uint8)
        self.endings = Endings(t.new_table(count), final_stacks, {})
        self.has_frames = frame_bytes > 0
        """False if the observations are not arrays, and so are auxiliary outputs."""
        self.shape: Any = space.shape if self.has_frames else (0,)
        self.dtype: Any = space.dtype if self.has_frames else np.uint8
        self._stack_bytes = depth * frame_bytes
        self._recycler = Recycler(self._stack_bytes)
        self.new_whole: Callable[[], NDArray[Any]] = partial(
            self._allocator(count), (count, *(self.shape or ())), self.dtype
        )
        """`new_stacks` for all envs."""
        self.non_temporal = count * depth * frame_bytes > _CACHE_BYTES
        self.shards = [ShardCache(self, envs) for envs in layout.shards]

    def new_stacks(self, count: int) -> NDArray[Any]:
        return self._allocator(count)((count, *self.shape), self.dtype)

    def _allocator(self, count: int) -> Callable[[tuple[int, ...], Any], NDArray[Any]]:
        return self._recycler.empty if count * self._stack_bytes > _CACHE_BYTES else np.empty

    def read(self, ids: Ints | None, out: Out = None) -> NDArray[Any]:
        """A copy of the stacks of these envs, in this order, or of all."""
        if out is None:
            out = self.new_stacks(self.num_envs if ids is None else len(ids))
        self.stacks.rings.read(ids, out, None, self.non_temporal)
        return out


class ShardCache:
    """In each method, `out` and `places` say where the stacks go, as in `Rings`.

    An interrupt may strike anywhere, so taking in the same reply again changes nothing.
    """

    def __init__(self, pool: ObservationCache, envs: range) -> None:
        self.envs, self.stacks = envs, pool.stacks.part(envs)
        self._span = span = slice(envs.start, envs.stop)
        self._table, self._non_temporal = pool.table[:, span], pool.non_temporal
        self._final_table, self._final_stacks = (
            pool.endings.table[:, span],
            pool.endings.stacks[span],
        )
        self._num_envs, self._aux, self._final_aux = pool.num_envs, pool.aux, pool.endings.aux
        self.expect = self.stacks.decoder(
            self._table, self._final_table, self._final_stacks, pool.non_temporal
        ).expect

    def apply(
        self,
        reply: Message,
        target: Target | None,
        rows: Rows,
        out: Out,
        places: Rows,
        objects: Loader,
    ) -> None:
        """Take in the reply to a step, reset or restore. The first two have a target."""
        header, parts = reply
        try:
            if target and header["encoding"] == DELTA:
                target.apply(bytes(parts[0]))
            else:
                if target:
                    target.close()
                self.take_updates(unpack_stacks(reply, rows, self.stacks))
                self.stacks.rings.read(rows, out, places, self._non_temporal)
            if parts[1]:
                self._unpack_aux(reply, rows, objects)
        except EnvServerError:
            raise
        except MISFITS as error:
            raise ProtocolError(f"An update does not fit its envs: {error}") from None

    def take_updates(self, updates: Sequence[Update]) -> None:
        for is_restart, (rows, table, stacks) in enumerate(updates):
            if is_restart:
                self.keep_endings(rows, self._table[:, rows], self.stacks.read(rows))
            self.take_table(rows, table)
            self.stacks.write(rows, stacks)

    def take_table(self, rows: Rows, table: Ints) -> None:
        self._table[:, t.select(rows)] = table

    def keep_endings(self, rows: Rows, table: Ints, stacks: Bytes) -> None:
        """What these envs showed before a same-step reset."""
        self._final_table[:, t.select(rows)], self._final_stacks[t.select(rows)] = table, stacks

    def _unpack_aux(self, reply: Message, rows: Rows, objects: Loader) -> None:
        listed = np.arange(len(self.envs)) if rows is None else rows
        for is_restart in range(count_updates(reply)):
            if is_restart:
                listed = listed[ended_in(self._table[:, listed])]
            aux = unpack_aux(reply.parts[1 + is_restart], len(listed), objects.load)
            self.take_aux(listed, objects.sifted(aux), bool(is_restart))

    def take_aux(self, rows: Rows, aux: Aux, is_restart: bool) -> None:
        """Those of a same-step reset follow the step's own, which they make the final ones."""
        chosen = t.select(rows)
        for name, each in list(self._aux.items()) if is_restart else ():
            self._column(self._final_aux, name, each)[chosen] = each[self._span][chosen]
        for name, entries in aux.items():
            if isinstance(entries, list):
                entries = np.fromiter(entries, object, len(entries))
            self._column(self._aux, name, entries)[chosen] = entries

    def _column(
        self, columns: dict[str, NDArray[Any]], name: str, like: NDArray[Any]
    ) -> NDArray[Any]:
        if name not in columns:  # another shard's thread may be here too
            columns.setdefault(name, np.zeros((self._num_envs, *like.shape[1:]), like.dtype))
        return columns[name][self._span]

    def abandon(self, rows: Rows) -> None:
        """As the shard does when an env raises."""
        self._table[t.PHASE, t.select(rows)] = t.UNSTARTED

    def checksum(self) -> int:
        return checksum(self._table, self.stacks)

    def placeholder_states(self, seeds: Sequence[int | None]) -> list[bytes]:
        """States for envs that have no snapshots: what the learner last saw, and a new seed."""
        observations = self._aux.get("observations")
        states, pack = [], partial(pack_exactly, dump=dump_for_worker)
        for row, stack in enumerate(self.stacks.read(None)):
            newest = stack[-1].tobytes() if observations is None else observations[self.envs[row]]
            env = {"phase": int(self._table[t.PHASE, row]), "newest": newest, "seed": seeds[row]}
            states.append(pack_state(env, stack, pack))
        return states
