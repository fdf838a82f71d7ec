"""Sampling in proportion to priorities."""

import numpy as np
from numpy.typing import NDArray

from envserver_client.table import Ints

Floats = NDArray[np.float64]
_WIDTH = 16


class SumTree:
    """It is wide, since NumPy's cost is for each level. Sums are made afresh, and never drift."""

    def __init__(self, size: int) -> None:
        self.levels: list[Floats] = []
        while size > 1 or not self.levels:
            size = -(-size // _WIDTH)
            self.levels.append(np.zeros(size * _WIDTH))
        self.leaves = self.levels[0]

    def set(self, places: Ints, values: Floats | float) -> None:
        self.leaves[places] = values
        for below, above in zip(self.levels, self.levels[1:], strict=False):
            places = np.unique(places // _WIDTH)
            above[places] = below.reshape(-1, _WIDTH)[places].sum(1)

    def draw(self, count: int, rng: np.random.Generator) -> Ints:
        """Each level has its own random number, so that no rounding can lead to an empty leaf."""
        places = np.zeros(count, np.int64)
        for level in reversed(self.levels):
            sums = level.reshape(-1, _WIDTH)[places].cumsum(1)
            points = (1 - rng.random((count, 1))) * sums[:, -1:]
            places = places * _WIDTH + (sums < points).sum(1)
        return places
