"""ALE's stream of sticky-action decisions, drawn a block at a time."""

import math

import numpy as np
from numpy.typing import NDArray

from envserver.engines.alepy.state import MT_WORDS

_DRAWS_PER_FRAME = 2  # one for each player; the second player never moves


class StickyStream:
    """`sticks[used]` says whether the next frame repeats the action before it.

    The reader counts `used` up, and calls `refill` when it reaches `BLOCK`.
    """

    BLOCK = MT_WORDS // _DRAWS_PER_FRAME

    def __init__(self, probability: float) -> None:
        self._threshold = math.ceil(probability * 2**32)
        self._bits = np.random.MT19937(0)
        self.refill()

    def seed(self, seed: int, skip: int) -> None:
        """Start the stream of `seed`, less its first `skip` draws."""
        np.random.RandomState(self._bits).seed(seed)
        self._bits.random_raw(skip)
        self.refill()

    def refill(self) -> None:
        """Draw the next block."""
        self._block_start = self._bits.state
        words = self._bits.random_raw(MT_WORDS)
        self.sticks = (words[::_DRAWS_PER_FRAME] < self._threshold).tobytes()
        self.used = 0

    @property
    def generator(self) -> NDArray[np.uint32]:
        """MT19937's words and then its position, as they stand before the next frame."""
        block_end = self._bits.state
        self._bits.state = self._block_start
        self._bits.random_raw(self.used * _DRAWS_PER_FRAME)
        now = self._bits.state["state"]
        self._bits.state = block_end
        return np.append(now["key"], now["pos"]).astype(np.uint32)

    @generator.setter
    def generator(self, words: NDArray[np.uint32]) -> None:
        self._bits.state = {
            "bit_generator": "MT19937",
            "state": {"key": words[:MT_WORDS], "pos": int(words[MT_WORDS])},
        }
        self.refill()
