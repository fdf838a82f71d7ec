"""The frame stacks' operations in NumPy. `_stream.c` has the same in C, and is used if it is built.

Each env has a ring of `depth` frames and a spare one, so a step writes one frame and moves none.
In every method `rows` picks the envs, and the stack of the nth goes to `out[places[n]]`, or to
`out[n]` if there are no places. `out` is any C-contiguous array of whole stacks.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.frames import deltas
from envserver_client.frames.deltas import Bytes
from envserver_client.table import PAD_REPEAT, Ints, Rows, select

Out = NDArray[Any] | None
"""An array for the stacks, in the observations' own shape and type."""


class Rings:
    def __init__(self, frames: Bytes, oldest: Ints, depth: int) -> None:
        """`frames` is `(envs, depth + 1, size)`. A row of `oldest` starts with that slot."""
        self._frames, self._oldest, self._depth = frames, oldest[:, 0], depth
        self._all = np.arange(len(frames))

    def push(self, rows: Rows, frames: Bytes, paddings: Ints) -> bytes:
        """Add a frame to each env's stack, and return the delta from their last."""
        delta = deltas.pack(self._frames[self._slots(rows, self._depth - 1)] ^ frames)
        self._frames[self._slots(rows, self._depth)] = frames
        self._rotate(rows, paddings)
        return delta.tobytes()

    def read(self, rows: Rows, out: Out, places: Rows, non_temporal: bool) -> None:
        """Write the stacks, oldest frame first. Non-temporal stores suit a large `out`."""
        self._write_out(rows, out, places, range(self._depth), 0)

    def prepare(self, rows: Rows, out: Out, places: Rows, non_temporal: bool) -> None:
        """Write the stacks as they will be if the next frames equal the last. No stack changes.

        This is most of a step's copying, and needs nothing of its reply.
        """
        newest = self._frames[self._slots(rows, self._depth - 1)]
        self._frames[self._slots(rows, self._depth)] = newest
        self._write_out(rows, out, places, range(self._depth), 1)

    def patch(self, rows: Rows, delta: memoryview, paddings: Ints, out: Out, places: Rows) -> None:
        """After `prepare`: push the frames that a delta stands for, and correct `out`."""
        spare, size = self._slots(rows, self._depth), self._frames.shape[2]
        deltas.check(delta, len(paddings), size)
        self._frames[spare] ^= deltas.unpack(np.frombuffer(delta, np.uint8), len(paddings), size)
        self._rotate(rows, paddings)
        ages = range(0 if paddings.any() else self._depth - 1, self._depth)
        self._write_out(rows, out, places, ages, 0)

    def _slots(self, rows: Rows, age: int) -> tuple[Ints, Ints]:
        listed = self._all[select(rows)]
        return listed, (self._oldest[listed] + age) % (self._depth + 1)

    def _rotate(self, rows: Rows, paddings: Ints) -> None:
        listed, self._oldest[select(rows)] = self._slots(rows, 1)
        for place in paddings.nonzero()[0].tolist():
            ring = self._frames[listed[place]]
            slot = (self._oldest[listed[place]] + self._depth - 1) % len(ring)
            newest = ring[slot].copy()
            ring[:] = newest if paddings[place] == PAD_REPEAT else 0
            ring[slot] = newest

    def _write_out(self, rows: Rows, out: Out, places: Rows, ages: range, ahead: int) -> None:
        if out is None or not out.size:
            return
        stacks = out.reshape(-1).view(np.uint8).reshape(-1, self._depth, self._frames.shape[2])
        for age in ages:
            frames = self._frames[self._slots(rows, age + ahead)]
            stacks[slice(len(frames)) if places is None else places, age] = frames
