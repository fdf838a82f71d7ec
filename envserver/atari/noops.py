"""Seeds, and the random number of no-op frames that opens a game, drawn as each peer draws it."""

from typing import Any, Protocol

import numpy as np

_WORD = 1 << 32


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


def read_stream(seeding: str, state: dict[str, Any]) -> NoopStream:
    """From the state of its `bits`."""
    direct = seeding == "direct"
    if direct and not 0 <= state["state"]["pos"] <= len(state["state"]["key"]) == 624:
        raise ValueError("the no-op stream's position is out of range")  # NumPy does not check
    stream = make_stream(seeding, 0)
    stream.bits.state = state
    return stream
