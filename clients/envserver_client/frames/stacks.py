"""Frame stacks, and the stream that sends each frame once.

The worker and the client each keep a `Stacks`. The worker sends new frames as a delta from the
ones before; both push them, and so stay equal.
"""

import numpy as np

from envserver_client.frames.deltas import Bytes
from envserver_client.frames.rings import Rings
from envserver_client.table import Rows, select

try:
    from envserver_client.frames import _stream
except ImportError:
    _COMPILED = False
else:
    _COMPILED = True


class Stacks:
    """The last `depth` frames, of `size` bytes each, of `count` envs. rings.py has the layout."""

    def __init__(self, count: int, depth: int, size: int) -> None:
        self.count, self.depth, self.size = count, depth, size
        self.frames = np.zeros((count, depth + 1, size), np.uint8)
        self.oldest = np.zeros(count, np.int64)
        kind = _stream.Rings if _COMPILED and size else Rings
        self.rings = kind(self.frames, self.oldest, depth)

    def read(self, rows: Rows) -> Bytes:
        """A copy of the stacks as `(envs, depth, size)`, oldest frame first."""
        count = self.count if rows is None else len(rows)
        out = np.empty((count, self.depth, self.size), np.uint8)
        self.rings.read(rows, out, None, False)
        return out

    def write(self, rows: Rows, stacks: Bytes) -> None:
        """Undo `read`."""
        self.rings.finish()
        self.frames[select(rows), : self.depth] = stacks
        self.oldest[select(rows)] = 0
