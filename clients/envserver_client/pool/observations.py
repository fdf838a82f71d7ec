"""The observation cache: the client's copy of each env's latest stack and other outputs."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
from gymnasium import Space
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import EnvServerError, ProtocolError
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.rings import Out
from envserver_client.frames.stacks import Stacks
from envserver_client.pool.layout import Layout
from envserver_client.protocol.messages import Message
from envserver_client.protocol.pickles import dump_for_worker
from envserver_client.protocol.states import pack_state
from envserver_client.protocol.updates import MISFITS, checksum, unpack_update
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
        whole = (count, *(self.shape or ()))
        self.new_whole: Callable[[], NDArray[Any]] = partial(np.empty, whole, self.dtype)
        """`new_stacks` for all envs."""
        self.non_temporal = count * depth * frame_bytes > _CACHE_BYTES
        self.shards = [ShardCache(self, envs) for envs in layout.shards]

    def new_stacks(self, count: int) -> NDArray[Any]:
        return np.empty((count, *self.shape), self.dtype)

    def read(self, ids: Ints | None, out: Out = None) -> NDArray[Any]:
        """A copy of the stacks of these envs, in this order, or of all."""
        if out is None:
            out = self.new_stacks(self.num_envs if ids is None else len(ids))
        self.stacks.rings.read(ids, out, None, self.non_temporal)
        return out


class ShardCache:
    """In each method, `out` and `places` say where the stacks go, as in `Rings`."""

    def __init__(self, pool: ObservationCache, envs: range) -> None:
        self.envs, self.stacks = envs, pool.stacks.part(envs)
        self.rings, self.non_temporal = self.stacks.rings, pool.non_temporal
        self._span = slice(envs.start, envs.stop)
        self._table = pool.table[:, self._span]
        self._num_envs, self._aux, self._endings = pool.num_envs, pool.aux, pool.endings

    def apply(
        self, reply: Message, rows: Rows, out: Out, places: Rows, prepared: bool, objects: Loader
    ) -> None:
        """Take in the reply to a step, reset or restore. `prepared` is as in `Rings.prepare`."""
        turn, envs = 0, self.stacks.count if rows is None else len(rows)
        try:
            while True:
                table, pixels, aux = unpack_update(reply, turn, envs, self.stacks, objects.load)
                if isinstance(pixels, memoryview):
                    if turn or not prepared:
                        self.rings.prepare(rows, out, places, self.non_temporal)
                    self.rings.patch(rows, pixels, table[t.PADDING], out, places)
                else:
                    self.stacks.write(rows, pixels)
                    self.rings.read(rows, out, places, self.non_temporal)
                self.take_results(rows, table, aux and objects.sifted(aux))
                if (turn := turn + 1) == reply.header["updates"]:
                    return
                ended = (table[t.TERMINATED] | table[t.TRUNCATED]).nonzero()[0]
                rows, envs = ended if rows is None else rows[ended], len(ended)
                places = ended if places is None else places[ended]
                self.keep_endings(rows, self.stacks.read(rows))
        except EnvServerError:
            raise
        except MISFITS as error:
            raise ProtocolError(f"An update does not fit its {envs} envs: {error}") from None

    def keep_endings(self, rows: Ints, stacks: Bytes) -> None:
        """Before taking the results of a same-step reset."""
        envs, endings = rows + self.envs.start, self._endings
        endings.table[:, envs], endings.stacks[envs] = self._table[:, rows], stacks
        for name, each in list(self._aux.items()):
            if name not in endings.aux:
                endings.aux.setdefault(name, np.zeros(each.shape, each.dtype))
            endings.aux[name][envs] = each[envs]

    def take_results(self, rows: Rows, table: Ints, aux: dict[str, Any] | None) -> None:
        """All of an update but its pixels."""
        self._table[... if rows is None else np.s_[:, rows]] = table
        for name, entries in aux.items() if aux else ():
            if isinstance(entries, list):
                entries = np.fromiter(entries, object, len(entries))
            if name not in self._aux:
                empty = np.zeros((self._num_envs, *entries.shape[1:]), entries.dtype)
                self._aux.setdefault(name, empty)  # another shard's thread may be here too
            self._aux[name][self._span][t.select(rows)] = entries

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
