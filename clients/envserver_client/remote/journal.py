"""What it takes to rebuild a shard: its envs' states at some point, and every request since."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client import limits
from envserver_client.protocol.messages import Message, encode
from envserver_client.protocol.updates import pack_rows

STEPS = 256
"""Steps of every env between snapshots. More would make a recovery slower, fewer a step."""
SECONDS = 2.0
"""The worker's time between snapshots, which bounds a replay however large or slow the shard is."""
REQUESTS = 4096
BYTES = 32 << 20

_CHUNK_BYTES = limits.REQUEST_BYTES // 2
_CHUNK_PARTS = limits.PARTS // 2


class Journal(NamedTuple):
    """Immutable, so that taking a reply and noting its request can be one assignment."""

    states: Sequence[bytes] = ()
    """One for each env, or none if the journal goes back to the shard's opening."""
    chain: tuple[Any, bytes] | None = None
    """The chain before the last request, and that request."""
    requests: int = 0
    env_steps: int = 0
    size: int = 0
    is_full: bool = False

    def after(self, request: bytes, env_steps: int, num_envs: int) -> "Journal":
        states, chain, requests, steps, size, _ = self
        requests, steps, size = requests + 1, steps + env_steps, size + len(request)
        full = steps >= STEPS * num_envs or requests >= REQUESTS or size >= BYTES
        # Calling the class would run more Python code on every step.
        return tuple.__new__(Journal, (states, (chain, request), requests, steps, size, full))

    def entries(self) -> list[bytes]:
        entries, chain = [], self.chain
        while chain is not None:
            chain, request = chain
            entries.append(request)
        return entries[::-1]

    def replays(self) -> list[Message]:
        """The requests that bring a newly opened shard to where the lost one was."""
        rebuilds = [
            encode(
                {"op": "rebuild"}, [pack_rows(np.arange(run.start, run.stop)), *self.states[run]]
            )
            for run in chunks(self.states)
        ]
        entries = rebuilds + self.entries()
        return [Message({"op": "replay"}, entries[run]) for run in chunks(entries)]


def chunks(parts: Sequence[bytes]) -> Iterator[slice]:
    """Runs of parts, each of which fits well within one request."""
    start = size = 0
    for place, part in enumerate(parts):
        if place > start and (size + len(part) > _CHUNK_BYTES or place - start == _CHUNK_PARTS):
            yield slice(start, place)
            start, size = place, 0
        size += len(part)
    if parts:
        yield slice(start, len(parts))
