"""Frame stacks, and the stream that sends each frame once.

The worker and the client each keep a `Stacks`. The worker sends new frames as a delta from the
ones before; both push them, and so stay equal.
"""

import numpy as np

from envserver_client.protocol import deltas
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.table import REFILL, Ints, Rows, select

try:
    from envserver_client.protocol import _stream
except ImportError:
    _COMPILED = False
else:
    _COMPILED = True


class Stacks:
    """The last `depth` frames, of `size` bytes each, of `count` envs.

    A ring of layers, so that a step of every env writes one layer and moves nothing.
    """

    def __init__(self, count: int, depth: int, size: int) -> None:
        self.count, self.depth, self.size = count, depth, size
        self._ring = np.zeros((depth, count, size), np.uint8)
        self._oldest = 0

    def push(self, rows: Rows, frames: Bytes, marks: Ints) -> Bytes:
        """Add a frame to each env's stack, and return the delta from their last."""
        last = self._ring[self._oldest - 1, select(rows)]
        if _COMPILED:
            found = _stream.compare(last, np.ascontiguousarray(frames), len(frames))
            delta = np.frombuffer(found, np.uint8)
        else:
            delta = deltas.pack(last ^ frames)
        self._add(rows, frames, marks)
        return delta

    def push_delta(self, rows: Rows, delta: Bytes, marks: Ints) -> None:
        """The same, from what `push` returned."""
        last = self._ring[self._oldest - 1, select(rows)]
        self._add(rows, last ^ deltas.unpack(delta, len(last), self.size), marks)

    def _add(self, rows: Rows, frames: Bytes, marks: Ints) -> None:
        self._ring[self._make_room(rows), select(rows)] = frames
        self._pad(rows, marks)

    def advance(self, delta: Bytes, marks: Ints, out: Bytes, past_cache: bool) -> None:
        """`push_delta` and `read` for every env. `past_cache` suits an `out` too large for it."""
        if not _COMPILED:
            self.push_delta(None, delta, marks)
            self.read(None, out)
            return
        _stream.advance(self._ring, self.depth, self.count, self._oldest, delta, out, past_cache)
        self._make_room(None)
        if len(padded := marks.nonzero()[0]):
            self._pad(None, marks)
            out[padded] = self.read(padded)

    def read(self, rows: Rows, out: Bytes | None = None) -> Bytes:
        """The stacks as `(envs, depth, size)`, oldest frame first."""
        if out is None:
            count = self.count if rows is None else len(rows)
            out = np.empty((count, self.depth, self.size), np.uint8)
        for age in range(self.depth):
            out[:, age] = self._ring[(self._oldest + age) % self.depth, select(rows)]
        return out

    def write(self, rows: Rows, stacks: Bytes) -> None:
        """Undo `read`."""
        for age in range(self.depth):
            self._ring[(self._oldest + age) % self.depth, select(rows)] = stacks[:, age]

    def _make_room(self, rows: Rows) -> int:
        """Drop the oldest frames, and return the layer that takes the newest."""
        if rows is None:
            self._oldest = (self._oldest + 1) % self.depth
        else:
            for layer in range(self._oldest - self.depth, self._oldest - 1):
                self._ring[layer, rows] = self._ring[layer + 1, rows]
        return self._oldest - 1

    def _pad(self, rows: Rows, marks: Ints) -> None:
        for place in marks.nonzero()[0].tolist():
            stack = self._ring[:, place if rows is None else rows[place]]
            newest = stack[self._oldest - 1].copy()
            stack[:] = newest if marks[place] == REFILL else 0
            stack[self._oldest - 1] = newest
