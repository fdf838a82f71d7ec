"""The frame stacks' operations in NumPy. `rings.c` has the same in C, and is used if it is built.

Each env has a ring of `depth` frames and a spare one, so a step writes one frame and moves none.
In every method `rows` picks the envs, and the stack of the nth goes to `out[places[n]]`, or to
`out[n]` if there are no places. `out` is a C-contiguous array with a row for each stack. If a row
has room for only one frame, it gets the newest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.frames import deltas
from envserver_client.frames.deltas import Bytes
from envserver_client.table import PAD_REPEAT, PADDING, Ints, Rows, select

Out = NDArray[Any] | None
"""An array for the stacks, in the observations' own shape and type."""


class Rings:
    def __init__(self, frames: Bytes, oldest: Ints, depth: int) -> None:
        """`frames` is `(envs, depth + 1, size)`. A row of `oldest` starts with that one's slot."""
        self._frames, self._oldest, self._depth = frames, oldest[:, 0], depth
        self._all = np.arange(len(frames))

    def push(self, rows: Rows, frames: Bytes, table: Ints) -> bytes:
        """Add a frame to each env's stack, and return the delta. `table` has only these envs."""
        delta = deltas.pack(table, self.newest(rows), frames)
        self.put(*self.spare_slots(rows), frames, table[PADDING])
        return delta

    def read(self, rows: Rows, out: Out, places: Rows, non_temporal: bool) -> None:
        """Write the stacks, oldest frame first. Non-temporal stores suit a large `out`."""
        if out is None or not out.size:
            return
        stacks = out.reshape(-1).view(np.uint8).reshape(len(out), -1, self._frames.shape[2])
        for age in range(-stacks.shape[1], 0):
            frames = self._frames[self._slots(rows, self._depth + age)]
            stacks[slice(len(frames)) if places is None else places, age] = frames

    # The rest has no twin in C. It serves decoder.py.

    def newest(self, rows: Rows) -> Bytes:
        return self._frames[self._slots(rows, self._depth - 1)]

    def spare_slots(self, rows: Rows) -> tuple[Ints, Ints]:
        """The envs' rows, and the slot that each one's next frame goes to."""
        return self._slots(rows, self._depth)

    def put(self, listed: Ints, slots: Ints, frames: Bytes, paddings: Ints) -> None:
        """Make these the newest frames. Doing so again changes nothing."""
        for place in paddings.nonzero()[0].tolist():
            self._frames[listed[place]] = frames[place] if paddings[place] == PAD_REPEAT else 0
        self._frames[listed, slots] = frames
        self._oldest[listed] = (slots + 2) % (self._depth + 1)

    def _slots(self, rows: Rows, age: int) -> tuple[Ints, Ints]:
        listed = self._all[select(rows)]
        return listed, (self._oldest[listed] + age) % (self._depth + 1)
