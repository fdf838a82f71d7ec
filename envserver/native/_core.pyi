import numpy as np
from numpy.typing import NDArray

STATUS_COLUMNS: dict[str, int]
"""The column of the status array for each field of the C struct `Status`."""

def uses_avx2() -> bool: ...
def new_painter(
    order: str,
    colours: NDArray[np.uint8],
    grays: NDArray[np.uint8],
    rows: int,
    width: int,
    height: int,
    /,
) -> object: ...
def paint(
    kernel: object,
    first: NDArray[np.uint8],
    second: NDArray[np.uint8],
    out: NDArray[np.uint8],
    changed: NDArray[np.uint64] = ...,
    /,
) -> None: ...

_ConsoleSpec = tuple[int, int | None, int, object | None]
"""A console's index, mode, difficulty and painter's kernel."""

class Batch:
    def __new__(
        cls,
        games: tuple[tuple[str, bytes, tuple[_ConsoleSpec, ...]], ...],
        sticky_threshold: int,
        status: NDArray[np.int64],
        ram: NDArray[np.uint8],
        frames: NDArray[np.uint8],
        frame_limits: NDArray[np.int64],
        /,
    ) -> Batch: ...
    def seed(self, index: int, seed: int, /) -> None: ...
    def new_game(self, index: int, /) -> None: ...
    def run(
        self, indices: bytes, actions: bytes, frames: int, life_stop: int, capture: bool, /
    ) -> list[int]: ...
    def hold(self, index: int, first: int, second: int, /) -> None: ...
    def paint(self, index: int, first: int, second: int, /) -> None: ...
    def picture(self, index: int, slot: int, /) -> bytearray: ...
    def poke(self, index: int, address: int, value: int, /) -> None: ...
    def save(self, index: int, /) -> bytes: ...
    def load(self, index: int, state: bytes, /) -> None: ...
    def fast_paths(self, index: int, /) -> dict[str, int]: ...
