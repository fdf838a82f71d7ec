"""What a recording keeps of the results, to check a replay by. None of it depends on the look."""

import zlib

import numpy as np

from envserver_client import table as t
from envserver_client.pool.base import Pool
from envserver_client.table import Ints

_COUNTERS = [t.REWARD, t.LIVES, t.FRAME_NUMBER, t.EPISODE_FRAME_NUMBER, t.GAME_SCORE, t.PHASE]


def started_envs(pool: Pool) -> Ints:
    pool.settle()
    return np.flatnonzero(pool.observations.table[t.PHASE] != t.UNSTARTED)


def consoles_digest(pool: Pool) -> int:
    ids = started_envs(pool)
    counters = pool.observations.table[_COUNTERS][:, ids].astype("<i8")
    return zlib.crc32(
        b"".join([counters.tobytes(), *(pool.call(ids, "ram", (), {}) if len(ids) else ())])
    )


class Rewards:
    """An env's latest reward is read as its next order starts, when it is sure to be there."""

    def __init__(self, pool: Pool) -> None:
        self._latest: Ints = pool.observations.table[t.REWARD]

    def before(self, ids: Ints | None) -> bytes:
        return (self._latest if ids is None else self._latest[ids]).tobytes()
