"""The table of a shard: a row of int64 for each field below, a column for each env."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from envserver_client.errors import CallOrderError

Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = Ints | None
"""Some envs of a shard, by their index in it, or None for all of them in order."""

REWARD = 0  # the bits of a float64
TERMINATED = 1
TRUNCATED = 2
PADDING = 3
GAME_ENDED = 4
# From here to GAME_SCORE, in the order of an engine's status. Zero in envs that are not Atari.
RAW_REWARD = 5
LIVES = 6
GAME_OVER = 7
FRAME_NUMBER = 8
EPISODE_FRAME_NUMBER = 9
GAME_SCORE = 10
GAME_STEPS = 11
PHASE = 12
LIFE_LOST = 13
FIELDS = 14
OUTCOME = [REWARD, TERMINATED, TRUNCATED, LIFE_LOST]
"""What a step has given. It stays in the table through a reset in the same step."""

# What a stack's older frames become: they stay, they repeat the newest, or they are zeros.
PAD_NONE, PAD_REPEAT, PAD_ZEROS = 0, 1, 2

# A phase says what an env is ready for.
UNSTARTED, RUNNING, ENDED = 0, 1, 2


_RECORD_WORDS = 16


def new_records(count: int) -> Ints:
    """A row of zeros for each env, on cache lines of its own, since any thread may write it."""
    words = np.zeros((count + 1) * _RECORD_WORDS, np.int64)
    start = -words.ctypes.data // words.itemsize % _RECORD_WORDS
    return words[start : start + count * _RECORD_WORDS].reshape(count, _RECORD_WORDS)


def new_table(count: int) -> Ints:
    return new_records(count).T[:FIELDS]


def copy_columns(table: Ints, rows: Rows) -> Ints:
    """In the copy, each field's entries lie side by side."""
    return (table if rows is None else table[:, rows]).copy()


def divide(num_envs: int, count: int) -> list[range]:
    """The envs of each of `count` shards, as equal as can be."""
    edges = [-(-k * num_envs // count) for k in range(count + 1)]
    return [range(*pair) for pair in pairwise(edges)]


def select(rows: Rows) -> Ints | slice:
    return slice(None) if rows is None else rows


def check_can_step(table: Ints, rows: Rows, first_env: int, autoreset: bool) -> None:
    phases = table[PHASE, select(rows)].tolist()
    for phase, reason in (
        (UNSTARTED, "has not been reset. Call reset() before step()"),
        (None if autoreset else ENDED, "has ended, and autoreset is disabled. Reset it first"),
    ):
        if phase in phases:
            place = phases.index(phase)
            env = first_env + (place if rows is None else int(rows[place]))
            raise CallOrderError(f"Env {env} {reason}.")
