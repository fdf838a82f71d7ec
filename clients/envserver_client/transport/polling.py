"""Waiting for sockets: ZeroMQ's own, and plain ones by their file descriptors."""

import math
import os
from collections.abc import Iterable
from time import monotonic
from typing import Any

import zmq

READABLE, WRITABLE = int(zmq.POLLIN), int(zmq.POLLOUT)

Watched = tuple[Any, int]
"""A socket, and whether to wait for it to be READABLE, WRITABLE or either."""

_SPIN_SECONDS = 0.0005
_poll: Any = zmq.zmq_poll


def readable(sockets: Iterable[Any], seconds: float) -> list[Any]:
    """Wait until any of the sockets has a message, and return those that have."""
    return list(Poller(may_spin=False).poll([(each, READABLE) for each in sockets], seconds))


class Poller:
    """Waking a core that has gone to sleep costs as much as a step of an env.

    So if its last wait was short, a poller that may spin keeps asking for a moment before it
    sleeps. Meanwhile it yields its core to anyone who wants it.
    """

    def __init__(self, may_spin: bool) -> None:
        self._may_spin, self._spins = may_spin and hasattr(os, "sched_yield"), False

    def poll(self, watched: list[Watched], seconds: float) -> dict[Any, int]:
        """Wait until any of the sockets is ready, and return what each such one is ready for."""
        if seconds <= 0:
            return dict(_poll(watched, 0))
        spin_end = monotonic() + _SPIN_SECONDS
        while self._spins and monotonic() < spin_end:
            if found := _poll(watched, 0):
                return dict(found)
            os.sched_yield()
        found = _poll(watched, math.ceil(1000 * seconds))
        self._spins = self._may_spin and monotonic() < spin_end
        return dict(found)
