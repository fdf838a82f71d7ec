"""A shard's running figures, in memory that its worker shares with the broker.

The broker can therefore read them without slowing a step, even while the worker is busy or stuck.
They outlive a worker, and its replacement goes on counting from them.

So that they outlive a killed broker too, the worker copies them to a file at the end of each game.
The memory is not that file's own, since a full disk would then kill the worker with SIGBUS.
"""

import mmap
import os
import zlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envserver.system import anonymous_file

# Written by the worker.
LISTENING, BUSY, STEPS, GAMES = range(4)
EMULATING, ENCODING = 4, 5  # seconds
PROGRESS = 6  # it grows within a long request, so that a slow worker can be told from a stuck one
TALLIES = 7  # how many are in use
# Written by the broker, about the whole pool, for the worker's process title.
RATE, SECONDS_LEFT = 8, 9
_COPY_FD = 10  # the descriptor of the file for copies, which the worker inherits; or 0
_FIGURES = 11

_MOST_TALLIES = 128
_OTHERS = "Other envs"
_NAME_BYTES = 128
_LARGEST_SCORE = 1e100
_CHECKSUM_BYTES = 4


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

    def since(self, earlier: "Tally") -> "Tally":
        """What must be added to an earlier count of the same tally to give this one."""
        added = (ours - theirs for ours, theirs in zip(self[:-2], earlier[:-2], strict=True))
        return Tally._make([*added, self.low, self.high])


class Reading(NamedTuple):
    steps: float
    tallies: dict[str, Tally]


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
        self.file_name: str | None = None
        self.fds = [self.fd]
        """Those that a worker must inherit."""

    def keep_copy_in(self, path: Path) -> None:
        """A file that cannot be made stops no pool. The history warns of its folder."""
        with suppress(OSError):
            self.fds.append(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            self.values[_COPY_FD], self.file_name = self.fds[-1], path.name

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
            if values[_COPY_FD]:
                content = self._content()
                with suppress(OSError):
                    os.pwrite(int(values[_COPY_FD]), _checksum(content) + content, 0)

    def _tally(self, start: int) -> Tally:
        return Tally._make(self.values[start : start + _WIDTH])

    def _content(self) -> bytes:
        """The figures, the tallies that are in use, and their names."""
        count = int(self.values[TALLIES])
        names = self._memory[_NAMES_AT : _NAMES_AT + count * _NAME_BYTES]
        return self._memory[: 8 * (_FIGURES + count * _WIDTH)] + names

    def reading(self) -> Reading:
        return _reading_of(self._content())

    def tallies(self) -> dict[str, Tally]:
        return self.reading().tallies

    def close(self) -> None:
        self.values.release()
        self._memory.close()
        for fd in self.fds:
            os.close(fd)


def _name_span(slot: int) -> slice:
    return slice(_NAMES_AT + slot * _NAME_BYTES, _NAMES_AT + (slot + 1) * _NAME_BYTES)


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES, "little")


def read_copy(path: Path) -> Reading | None:
    """A meter as of its last game, or None if there was none or the file is damaged."""
    data = path.read_bytes()
    checksum, content = data[:_CHECKSUM_BYTES], data[_CHECKSUM_BYTES:]
    return _reading_of(content) if content and checksum == _checksum(content) else None


def _reading_of(content: bytes) -> Reading:
    count = (len(content) - 8 * _FIGURES) // (8 * _WIDTH + _NAME_BYTES)
    names_at = len(content) - count * _NAME_BYTES
    values, tallies = memoryview(content)[:names_at].cast("d"), {}
    for slot in range(count):
        name_at, start = names_at + slot * _NAME_BYTES, _FIGURES + slot * _WIDTH
        name = content[name_at : name_at + _NAME_BYTES].rstrip(b"\0").decode(errors="replace")
        tallies[name] = Tally._make(values[start : start + _WIDTH])
    return Reading(values[STEPS], tallies)
