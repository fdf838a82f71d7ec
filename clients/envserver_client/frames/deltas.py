"""A delta: some envs' frames XORed with the ones before, less the blocks that come out as zeros.

It is a map for each env, with a bit for each block, and then the blocks whose bits are set.
"""

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_BLOCK = 16
_GROUP = 8 * _BLOCK  # what a byte of a map covers. A frame is padded with zeros to a whole one


def _map_bytes(count: int, size: int) -> int:
    return count * -(-size // _GROUP)


def most_bytes(count: int, size: int) -> int:
    return _map_bytes(count, size) * (1 + _GROUP)


def check(delta: memoryview, count: int, size: int) -> None:
    maps = _map_bytes(count, size)
    if len(delta) != maps + _BLOCK * int.from_bytes(delta[:maps], "little").bit_count():
        raise ValueError("its maps do not match its blocks")


def pack(differences: Bytes) -> Bytes:
    """From the XOR of the frames, `(envs, size)`."""
    padded = np.pad(differences, ((0, 0), (0, -differences.shape[1] % _GROUP)))
    halves = padded.view(np.uint64).reshape(-1, 2)
    changed = (halves[:, 0] | halves[:, 1]) != 0
    blocks = halves[changed].view(np.uint8).ravel()
    return np.concatenate([np.packbits(changed, bitorder="little"), blocks])


def unpack(delta: Bytes, count: int, size: int) -> Bytes:
    """Undo `pack`, for a delta that has passed `check`."""
    maps = _map_bytes(count, size)
    changed = np.unpackbits(delta[:maps], bitorder="little").view(bool)
    padded = np.zeros((count, maps // count * _GROUP), np.uint8)
    padded.reshape(-1).view(f"V{_BLOCK}")[changed] = delta[maps:].view(f"V{_BLOCK}")
    return padded[:, :size]
