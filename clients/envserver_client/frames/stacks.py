"""Frame stacks, and the stream that sends each frame once.

The worker and the client each keep a `Stacks`. The worker sends new frames as a delta from the
ones before; both push them, and so stay equal.
"""

import numpy as np

from envserver_client.frames import columns
from envserver_client.frames.decoder import Decoder
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.rings import Rings
from envserver_client.table import Ints, Rows, new_records, select

try:
    from envserver_client.frames import _stream
except ImportError:
    _COMPILED = False
else:
    _COMPILED = True

copy_results = _stream.copy_results if _COMPILED else columns.copy_results
all_within = _stream.all_within if _COMPILED else columns.all_within


class Stacks:
    """The last `depth` frames, of `size` bytes each, of `count` envs. rings.py has the layout."""

    def __init__(self, frames: Bytes, oldest: Ints) -> None:
        self.frames, self.oldest = frames, oldest
        self.count, self.depth, self.size = len(frames), frames.shape[1] - 1, frames.shape[2]
        self.rings = (_stream.Rings if _COMPILED else Rings)(frames, oldest, self.depth)

    @classmethod
    def new(cls, count: int, depth: int, size: int) -> "Stacks":
        return cls(np.zeros((count, depth + 1, size), np.uint8), new_records(count))

    def part(self, envs: range) -> "Stacks":
        """A view of some of them."""
        return Stacks(self.frames[envs.start : envs.stop], self.oldest[envs.start : envs.stop])

    def decoder(self, table: Ints, final_table: Ints, final_stacks: Bytes, large: bool) -> Decoder:
        kind = Decoder if type(self.rings) is Rings else _stream.Decoder
        return kind(self.rings, table, final_table, final_stacks, large)

    def read(self, rows: Rows) -> Bytes:
        """A copy of the stacks as `(envs, depth, size)`, oldest frame first."""
        count = self.count if rows is None else len(rows)
        out = np.empty((count, self.depth, self.size), np.uint8)
        self.rings.read(rows, out, None, False)
        return out

    def write(self, rows: Rows, stacks: Bytes) -> None:
        """Undo `read`."""
        self.frames[select(rows), : self.depth] = stacks
        self.oldest[select(rows)] = 0
