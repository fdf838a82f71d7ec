"""Large arrays for results, in memory that the learner has finished with.

The system would map new memory for each, and every page of it would then fault on a thread that
should be playing.
"""

import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

_KEPT = 4
_CACHE_LINE = 64


class Recycler:
    def __init__(self, row_bytes: int) -> None:
        self._row_bytes = row_bytes
        self._lent: deque[tuple[memoryview, weakref.ref[Any]]] = deque(maxlen=_KEPT)
        """The latest blocks, each with the array to which every view of it holds a reference."""

    def empty(self, shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
        size, lent = shape[0] * self._row_bytes, self._lent
        for place, (block, user) in enumerate(lent):
            if user() is None and len(block) == size:
                del lent[place]
                break
        else:
            whole = np.empty(size + _CACHE_LINE, np.uint8)
            block = whole[-whole.ctypes.data % _CACHE_LINE :][:size].data
        flat = np.frombuffer(block, dtype)
        lent.append((block, weakref.ref(flat)))
        return flat.reshape(shape)
