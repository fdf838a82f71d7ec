"""How the envs of a pool are divided among its shards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client.table import Ints, Rows, select


class Piece(NamedTuple):
    """One shard's share of a call."""

    shard: int
    rows: Rows
    """The envs, by their index in the shard."""
    places: Ints | slice
    """Where each of them stands in the call's arguments and results."""

    def pick(self, items: Any) -> Any:
        """This piece's items, from an array or a list that has one for each env of the call."""
        if isinstance(items, list) and not isinstance(self.places, slice):
            return [items[place] for place in self.places.tolist()]
        return items[self.places]


class Layout:
    def __init__(self, shards: Sequence[range]) -> None:
        self.shards = list(shards)
        self.num_envs = shards[-1].stop
        self._all = np.arange(self.num_envs)
        self._stops = np.array([envs.stop for envs in shards])
        self._whole = [Piece(k, None, slice(e.start, e.stop)) for k, e in enumerate(shards)]

    def listed(self, ids: Ints | None) -> Ints:
        """The ids, where None stands for every env. The caller must not write to them."""
        return self._all if ids is None else ids

    def envs_of(self, shard: int, rows: Rows) -> Ints:
        return self._all[self._whole[shard].places][select(rows)]

    def split(self, ids: Ints | None) -> list[Piece]:
        """A piece for each shard that has any of these envs."""
        if ids is None:
            return self._whole
        order = ids.argsort()
        pieces = []
        start = 0
        for shard, stop in enumerate(ids.searchsorted(self._stops, sorter=order).tolist()):
            if stop > start:
                envs, places = self.shards[shard], order[start:stop]
                whole = len(places) == len(envs)
                pieces.append(Piece(shard, None if whole else ids[places] - envs.start, places))
            start = stop
        return pieces

    def divide(self, piece: Piece, most: int) -> list[Piece]:
        """The piece, in parts of at most so many envs."""
        shard, rows, places = piece
        rows = np.arange(len(self.shards[shard])) if rows is None else rows
        if len(rows) <= most:
            return [piece]
        places = self._all[places] if isinstance(places, slice) else places
        starts = range(0, len(rows), most)
        return [Piece(shard, rows[at : at + most], places[at : at + most]) for at in starts]


def in_call_order(pieces: Sequence[Piece], results: Sequence[Any], count: int) -> tuple[Any, ...]:
    """Undo `Piece.pick`: `results` has a sequence for each piece."""
    ordered = np.empty(count, object)
    for piece, theirs in zip(pieces, results, strict=True):
        ordered[piece.places] = np.fromiter(theirs, object)
    return tuple(ordered)
