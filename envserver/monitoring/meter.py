"""A shard's running figures, in memory that its worker shares with the broker.

The broker can therefore read them without slowing a step, even while the worker is busy or stuck.
They outlive a worker, and its replacement goes on counting from them.
"""

import mmap
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from envserver.system import anonymous_file

# Written by the worker.
LISTENING, BUSY, STEPS, GAMES = range(4)
EMULATING, ENCODING = 4, 5  # seconds
PROGRESS = 6  # it grows within a long request, so that a slow worker can be told from a stuck one
TALLIES = 7  # how many are in use
# Written by the broker, about the whole pool, for the worker's process title.
RATE, SECONDS_LEFT = 8, 9
_FIGURES = 10

_MOST_TALLIES = 128
_OTHERS = "Other envs"
_NAME_BYTES = 128
_LARGEST_SCORE = 1e100


class Tally(NamedTuple):
    """The scores of the finished games of one kind of env."""

    envs: float = 0
    games: float = 0
    total: float = 0
    squares: float = 0
    low: float = 0
    high: float = 0

    def plus(self, other: "Tally") -> "Tally":
        played = [each for each in (self, other) if each.games] or [self]
        sums = (ours + theirs for ours, theirs in zip(self[:-2], other[:-2], strict=True))
        low, high = min(each.low for each in played), max(each.high for each in played)
        return Tally._make([*sums, low, high])


_WIDTH = len(Tally._fields)
_NAMES_AT = 8 * (_FIGURES + _MOST_TALLIES * _WIDTH)
_BYTES = _NAMES_AT + _MOST_TALLIES * _NAME_BYTES


class Meter:
    def __init__(self, fd: int | None = None) -> None:
        """A new meter, or the one behind an inherited descriptor."""
        self.fd = anonymous_file(_BYTES) if fd is None else fd
        self._memory = mmap.mmap(self.fd, _BYTES)
        self.values = memoryview(self._memory).cast("d")
        self._tally_at: list[int] = []
        """By row, where its tally starts among the values."""

    def note_progress(self) -> None:
        self.values[PROGRESS] += 1

    def name_games(self, names: Sequence[str]) -> None:
        """Say what each env plays. A replacement worker says the same, and so finds its tallies."""
        own = list(dict.fromkeys(names))[: _MOST_TALLIES - 1]
        names = [name if name in own else _OTHERS for name in names]
        starts = {}
        for slot, (name, envs) in enumerate(Counter(names).items()):
            starts[name] = _FIGURES + slot * _WIDTH
            self.values[starts[name]] = envs
            text = name.encode(errors="replace")[:_NAME_BYTES].ljust(_NAME_BYTES, b"\0")
            self._memory[_name_span(slot)] = text
        self.values[TALLIES], self._tally_at = len(starts), [starts[name] for name in names]

    def count_game(self, row: int, score: float) -> None:
        """A score that is not a finite number of a sane size is left out."""
        if abs(score) < _LARGEST_SCORE:
            values, start = self.values, self._tally_at[row]
            game = Tally(0, 1, score, score * score, score, score)
            for place, value in enumerate(self._tally(start).plus(game), start):
                values[place] = value
            values[GAMES] += 1

    def _tally(self, start: int) -> Tally:
        return Tally._make(self.values[start : start + _WIDTH])

    def tallies(self) -> dict[str, Tally]:
        slots = range(int(self.values[TALLIES]))
        names = (self._memory[_name_span(slot)].rstrip(b"\0") for slot in slots)
        return {
            name.decode(errors="replace"): self._tally(_FIGURES + slot * _WIDTH)
            for slot, name in enumerate(names)
        }

    def close(self) -> None:
        self.values.release()
        self._memory.close()
        os.close(self.fd)


def _name_span(slot: int) -> slice:
    return slice(_NAMES_AT + slot * _NAME_BYTES, _NAMES_AT + (slot + 1) * _NAME_BYTES)
