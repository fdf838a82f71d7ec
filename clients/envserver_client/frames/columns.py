"""What each step does with a pool's table, in NumPy. `columns.c` is used instead, if built."""

import numpy as np
from numpy.typing import NDArray

from envserver_client.table import FIELDS, REWARD, Flags, Ints, Rows, select


def copy_results(
    table: Ints, ids: Rows, numbers: Ints, flags: Flags, rewards: NDArray[np.float64], /
) -> int:
    """Fill three new arrays from these envs' columns. Past `FIELDS`, the rows of `flags` are true.

    Returns a bit for each field in which any of the envs has something other than zero.
    """
    numbers[...] = table[:, select(ids)]
    flags[:FIELDS], flags[FIELDS:], rewards[...] = numbers, True, numbers[REWARD].view(np.float64)
    return int.from_bytes(np.packbits(flags[:FIELDS].any(1), bitorder="little"), "little")


def all_within(numbers: Ints, ids: Rows, low: int, end: int, /) -> bool:
    """Whether these entries of an array with one dimension are all from `low` up to `end`."""
    chosen = numbers[select(ids)]
    return bool(((chosen >= low) & (chosen < end)).all())
