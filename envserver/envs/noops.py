"""Seeds, and the random number of no-op frames that opens a game, drawn as each peer draws it."""

from typing import Any, Protocol

import numpy as np

from envserver_client.protocol.messages import field
from envserver_client.table import Ints

_WORD = 1 << 32
_MOST_COUNTED = 1 << 22
"""After so many draws, it would take too long to make a stream again from its seed."""


class NoopStream(Protocol):
    console_seed: int
    """For the console's sticky actions."""
    bits: np.random.BitGenerator

    def draw(self, choices: int) -> int:
        """A number from 0 to `choices` - 1."""

    def skip(self, choices: int, draws: int) -> None: ...


class HashedStream:
    """Gymnasium's: the seed is hashed into two words, one for NumPy and one for ALE."""

    def __init__(self, seed: int) -> None:
        ours, self.console_seed = np.random.SeedSequence(seed).generate_state(2).tolist()
        self._generator = np.random.default_rng(ours)
        self.bits = self._generator.bit_generator

    def draw(self, choices: int) -> int:
        return int(self._generator.integers(choices))

    def skip(self, choices: int, draws: int) -> None:
        self._generator.integers(choices, size=draws)


class DirectStream:
    """The C++ peers': the seed as it is, and libstdc++'s `uniform_int_distribution`."""

    def __init__(self, seed: int) -> None:
        self.console_seed = seed % _WORD
        self.bits: np.random.BitGenerator = np.random.MT19937(0)
        legacy: Any = np.random.RandomState(self.console_seed).get_state(legacy=False)
        self.bits.state = legacy

    def draw(self, choices: int) -> int:
        while True:
            number, remainder = divmod(int(self.bits.random_raw()) * choices, _WORD)
            if remainder >= _WORD % choices:
                return number

    def skip(self, choices: int, draws: int) -> None:
        while draws:
            remainders = self.bits.random_raw(draws) * np.uint64(choices) % np.uint64(_WORD)
            draws = int(np.count_nonzero(remainders < _WORD % choices))


def make_stream(seeding: str, seed: int) -> NoopStream:
    return HashedStream(seed) if seeding == "hashed" else DirectStream(seed)


class NoopStreams:
    """A stream for each env. As a rule two numbers stand for it: its seed, and its draws so far."""

    def __init__(self, seeding: str, choices: int, count: int) -> None:
        self._seeding, self._choices = seeding, choices
        self.numbers = np.zeros((count, 2), np.int64)
        self._streams = np.full(count, None)
        """None for a stream that is yet to be made from its numbers."""
        self.uncounted: dict[int, int] = {}
        """By row, the seed of each stream for which the numbers do not stand."""

    def seed(self, row: int, seed: int) -> int:
        """Start an env's stream anew, and return the seed for its console."""
        self._streams[row] = stream = make_stream(self._seeding, seed)
        self.uncounted.pop(row, None)
        if seed < 1 << 63:
            self.numbers[row] = seed, 0
        else:
            self.load(row, seed, stream)
        return stream.console_seed

    def seed_of(self, row: int) -> int:
        return self.uncounted.get(row, int(self.numbers[row, 0]))

    def _stream(self, row: int) -> NoopStream:
        if self._streams[row] is None:
            seed, draws = self.numbers[row].tolist()
            self._streams[row] = make_stream(self._seeding, seed)
            if self._choices:
                self._streams[row].skip(self._choices, draws)
        stream: NoopStream = self._streams[row]
        return stream

    def draw(self, row: int) -> int:
        stream = self._stream(row)
        if self.numbers[row, 1] == _MOST_COUNTED:
            self.load(row, self.seed_of(row), stream)
        self.numbers[row, 1] += row not in self.uncounted
        return stream.draw(self._choices)

    def draw_other(self, row: int, choices: int) -> int:
        """A draw for something other than no-ops, after which no count stands for the stream."""
        stream = self._stream(row)
        if row not in self.uncounted:
            self.load(row, self.seed_of(row), stream)
        return stream.draw(choices)

    # A stream in full. The keys are part of the checkpoint format.

    def save(self, row: int) -> dict[str, Any]:
        return {"seed": hex(self.seed_of(row)), "noop_stream": self._stream(row).bits.state}

    def read(self, saved: dict[str, Any]) -> tuple[int, NoopStream]:
        """Check what `save` gave, and return the arguments for `load`."""
        stream, state = make_stream(self._seeding, 0), field(saved, "noop_stream", dict)
        direct = self._seeding == "direct"
        if direct and not 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624:
            raise ValueError("the no-op stream's position is out of range")  # NumPy does not check
        stream.bits.state = state
        return int(field(saved, "seed", str), 16), stream

    def load(self, row: int, seed: int, stream: NoopStream) -> None:
        self.uncounted[row], self._streams[row], self.numbers[row] = seed, stream, 0

    # Streams as numbers

    @staticmethod
    def check_numbers(numbers: Ints) -> None:
        if numbers.min(initial=0) < 0 or numbers[:, 1].max(initial=0) > _MOST_COUNTED:
            raise ValueError("the no-op stream's seed or position is out of range")

    def load_numbers(self, rows: Ints, numbers: Ints) -> None:
        self.numbers[rows], self._streams[rows] = numbers, None
        for row in self.uncounted.keys() & rows.tolist() if self.uncounted else ():
            del self.uncounted[row]
