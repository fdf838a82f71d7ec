import numpy as np
from numpy.typing import NDArray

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
