"""Lends out native consoles. Those of one game share their caches, which makes each faster."""

import math
import weakref

import numpy as np

from envserver.engines.base import NO_LIMIT, RAM_SIZE, STATUS_COLUMNS
from envserver.native import _core
from envserver_client.pool.base import note_slow_path

_GROUP_SIZE = 16


class _Group:
    """It lasts for as long as any of its consoles is lent."""

    def __init__(self, game: str, rom: bytes, sticky: float) -> None:
        note_slow_path({"executable_memory": not _core.translation_refused()})
        self.key = game, sticky
        self.free = list(range(_GROUP_SIZE))
        self.batch = _core.Batch(
            ((game, rom, tuple((index, None, 0, None) for index in self.free)),),
            math.ceil(sticky * 2**32),
            np.zeros((_GROUP_SIZE, STATUS_COLUMNS), np.int64),
            np.zeros((_GROUP_SIZE, RAM_SIZE), np.uint8),
            np.zeros((_GROUP_SIZE, 0), np.uint8),
            np.full(_GROUP_SIZE, NO_LIMIT, np.int64),
        )


_groups: "weakref.WeakValueDictionary[int, _Group]" = weakref.WeakValueDictionary()


class Loan:
    """One console of a batch, which is nobody else's for as long as this object lives."""

    def __init__(self, game: str, rom: bytes, sticky: float) -> None:
        self._group, self.index = _take(game, rom, sticky)
        self.batch = self._group.batch
        weakref.finalize(self, self._group.free.append, self.index).atexit = False


def _take(game: str, rom: bytes, sticky: float) -> tuple[_Group, int]:
    """It needs no lock, which a fork might inherit while held: a list's `pop` is atomic."""
    for reference in _groups.valuerefs():
        if (group := reference()) is not None and group.key == (game, sticky):
            try:
                return group, group.free.pop()
            except IndexError:
                continue
    group = _Group(game, rom, sticky)
    index = group.free.pop()
    _groups[id(group)] = group
    return group, index
