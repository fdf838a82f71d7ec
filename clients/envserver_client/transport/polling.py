"""Waiting for ZeroMQ's own sockets. The C extension has a `Poller` for plain ones."""

import math
from collections.abc import Iterable
from typing import Any

import zmq

READABLE, WRITABLE = int(zmq.POLLIN), int(zmq.POLLOUT)

Watched = tuple[Any, int]
"""A socket, and whether to wait for it to be READABLE, WRITABLE or either."""

_poll: Any = zmq.zmq_poll


def readable(sockets: Iterable[Any], seconds: float) -> list[Any]:
    """Wait until any of the sockets has a message, and return those that have."""
    return Poller().poll([(each, READABLE) for each in sockets], seconds)


class Poller:
    def poll(self, watched: list[Watched], seconds: float, /) -> list[Any]:
        """Wait until any of the sockets is ready, and return those that are."""
        return [each for each, _ in _poll(watched, math.ceil(1000 * max(0, seconds)))]
