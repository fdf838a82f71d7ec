"""A shard's running figures, in memory that its worker shares with the broker.

The broker can therefore read them without slowing a step, even while the worker is busy or stuck.
They outlive a worker, and its replacement goes on counting from them.
"""

import mmap
import os

from envserver.system import anonymous_file

# Written by the worker.
LISTENING, BUSY, STEPS, GAMES, SCORE_SUM, SCORE_SQUARES, SCORE_MIN, SCORE_MAX = range(8)
EMULATING, ENCODING = 8, 9  # seconds
PROGRESS = 10  # it grows within a long request, so that a slow worker can be told from a stuck one
# Written by the broker, about the whole pool, for the worker's process title.
RATE, SECONDS_LEFT = 11, 12
_BYTES = 8 * 13


class Meter:
    def __init__(self, fd: int | None = None) -> None:
        """A new meter, or the one behind an inherited descriptor."""
        self.fd = anonymous_file(_BYTES) if fd is None else fd
        self._memory = mmap.mmap(self.fd, _BYTES)
        self.values = memoryview(self._memory).cast("d")

    def note_progress(self) -> None:
        self.values[PROGRESS] += 1

    def count_game(self, score: int) -> None:
        values = self.values
        first = not values[GAMES]
        values[SCORE_MIN] = score if first else min(values[SCORE_MIN], score)
        values[SCORE_MAX] = score if first else max(values[SCORE_MAX], score)
        values[SCORE_SUM] += score
        values[SCORE_SQUARES] += score * score
        values[GAMES] += 1

    def close(self) -> None:
        self.values.release()
        self._memory.close()
        os.close(self.fd)
