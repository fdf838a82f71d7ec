"""Turns a shard's deltas into its table and stacks, in NumPy. `decoder.c` has the same in C.

That is used if it is built. It needs no GIL, and a connection's own thread can run it.
"""

from typing import NamedTuple

import numpy as np

from envserver_client import table as t
from envserver_client.frames import deltas
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.rings import Out, Rings
from envserver_client.table import Ints, Rows


class Decoder:
    def __init__(
        self, rings: Rings, table: Ints, final_table: Ints, final_stacks: Bytes, non_temporal: bool
    ) -> None:
        """The final arrays get the end of an episode that a reset in the same step covers."""
        self.rings, self.table = rings, table
        self.final_table, self.final_stacks = final_table, final_stacks

    def expect(self, rows: Rows, out: Out, places: Rows) -> "Target":
        """For one request. The arguments are as in `Rings`."""
        return Target(self, rows, out, places)


class _Push(NamedTuple):
    listed: Ints
    slots: Ints
    table: Ints
    frames: Bytes


class Target:
    """Where the reply to one request goes. However often its delta comes, it is applied once."""

    def __init__(self, decoder: Decoder, rows: Rows, out: Out, places: Rows) -> None:
        self._decoder, self._rows, self._out, self._places = decoder, rows, out, places
        self._pushes: list[_Push] | None = None
        """What is left to do. An interrupt may strike anywhere, so each push can be made again."""
        self._closed = False

    def prepare(self) -> None:
        """Do what needs nothing of the reply. No stack changes.

        In C this is most of the work: it writes `out` as it will be if the frames stay the same.
        """

    def apply(self, delta: bytes) -> None:
        """Then `close`. A delta that does not fit raises ValueError, and changes nothing."""
        if self._closed:
            return
        decoder, rings = self._decoder, self._decoder.rings
        if self._pushes is None:
            self._pushes = self._read(delta)
        while pushes := self._pushes:
            listed, slots, table, frames = pushes[0]
            rings.put(listed, slots, frames, table[t.PADDING])
            decoder.table[:, listed] = table
            for restart in pushes[1:]:
                decoder.final_table[:, restart.listed] = decoder.table[:, restart.listed]
                rings.read(restart.listed, decoder.final_stacks, restart.listed, False)
            self._pushes = pushes[1:]
        rings.read(self._rows, self._out, self._places, False)
        self.close()

    def _read(self, delta: bytes) -> list[_Push]:
        rings, final_stacks = self._decoder.rings, self._decoder.final_stacks
        listed, slots = rings.spare_slots(self._rows)
        table, frames, rest = deltas.unpack(delta, rings.newest(self._rows))
        pushes = [_Push(listed, slots, table, frames)]
        if rest and len(final_stacks):
            ended = np.flatnonzero(table[t.TERMINATED] | table[t.TRUNCATED])
            table, frames, rest = deltas.unpack(rest, frames[ended])
            following = (slots[ended] + 1) % (final_stacks.shape[1] + 1)
            pushes.append(_Push(listed[ended], following, table, frames))
        if rest:
            raise ValueError("the delta has bytes left over")
        return pushes

    def is_applied(self) -> bool:
        """Whether any of a delta has been."""
        return self._pushes is not None

    def close(self) -> None:
        """From here on it does nothing, and does not hold on to `out`."""
        self._closed, self._out = True, None
