"""The journal of envs that have no snapshots: what the learner has done to set them up.

A new worker makes the envs again, repeats these requests, and starts new episodes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from envserver_client.protocol.messages import Message, encode
from envserver_client.remote import journal


class Change(NamedTuple):
    """A reset, a `call` of a method or a `set_attr`."""

    request: Message
    rows: frozenset[int]
    failed: bool
    """Whether an env raised. Those before it had changed by then."""
    times: int = 1
    runs_code: bool = True
    """Whether it may read what was set before. Only a plain attribute's `set_attr` does not."""

    @property
    def op(self) -> str:
        return str(self.request.header["op"])

    @property
    def size(self) -> int:
        return sum(map(len, self.request.parts))

    def overwrites(self, earlier: "Change") -> bool:
        same = self.request.header == earlier.request.header and self.rows >= earlier.rows
        return same and self.op == "set_attr" and not self.failed and not earlier.failed


class Changes(NamedTuple):
    """Immutable, as `Journal` is."""

    seeds: tuple[int | None, ...]
    """The last that each env was given."""
    entries: tuple[Change, ...] = ()
    size: int = 0
    started: frozenset[int] = frozenset()
    """The rows that the entries reset."""
    moves: int = 0
    gap: str = ""
    """Why no new worker can be given the envs' settings, if that is so."""

    def after_step(self) -> "Changes":
        seeds, entries, size, started, moves, gap = self
        return Changes(seeds, entries, size, started, moves + 1, gap)

    def after_reset(self, change: Change, seeds: dict[int, int], has_options: bool) -> "Changes":
        """Options may be settings. An env's first reset counts too, since calls may need one."""
        changes = self.after_step()
        if seeds:
            earlier = enumerate(self.seeds)
            changes = changes._replace(seeds=tuple(seeds.get(row, old) for row, old in earlier))
        if change.failed:
            return changes.after(change) if has_options else changes
        if has_options or not change.rows <= self.started:
            return changes.after(change)._replace(started=self.started | change.rows)
        return changes

    def after(self, change: Change) -> "Changes":
        """A request that is made again is counted, and a value that nothing has read is dropped."""
        if self.gap:
            return self
        entries, size = list(self.entries), self.size + change.size
        for place in reversed(range(len(entries))):
            earlier = entries[place]
            if change.overwrites(earlier):
                size -= entries.pop(place).size
            elif not earlier.rows.isdisjoint(change.rows):
                if change.op == "set_attr" and not earlier.runs_code:
                    continue
                if (earlier.request, earlier.failed) == (change.request, change.failed):
                    entries[place] = earlier._replace(times=earlier.times + 1)
                    return self._replace(entries=tuple(entries))
                break
        if len(entries) >= journal.REQUESTS or size > journal.BYTES:
            return self.with_gap("its envs have had more calls than can be kept to make again")
        return self._replace(entries=(*entries, change), size=size)

    def with_gap(self, reason: str) -> "Changes":
        return Changes(self.seeds, gap=self.gap or reason)

    def new_seeds(self) -> Sequence[int | None]:
        """From each env's own seed and how far the run has come, so that no episode is repeated."""
        return [
            None if seed is None else int(np.random.default_rng([self.moves, seed]).integers(2**31))
            for seed in self.seeds
        ]

    def replays(self) -> list[Message]:
        entries = [
            encode({**request.header, "times": times, "fails": failed}, request.parts)
            for request, _, failed, times, _ in self.entries
        ]
        return [Message({"op": "replay"}, entries[run]) for run in journal.chunks(entries)]
