"""The learners that wait for room, for the status and the log. The time is always an argument."""

import logging
from typing import Any

from envserver.broker.requests import PoolRequest
from envserver.logs import refusals

_SILENT_SECONDS = 5.0
_MOST = 200


class Waiting:
    """It is no queue: each learner asks again and again, and the first that fits gets the room."""

    def __init__(self) -> None:
        self._learners: dict[str, tuple[PoolRequest, float, float]] = {}
        """By token, with when each began to wait and when it last asked."""

    def note(self, token: str, request: PoolRequest, reason: str, now: float) -> None:
        if token not in self._learners:
            if len(self._learners) >= _MOST:
                return
            refusals.log(logging.INFO, "%s waits for room: %s", request, reason)
        self._learners[token] = request, self._learners.get(token, (None, now))[1], now

    def remove(self, token: str) -> None:
        self._learners.pop(token, None)

    def status(self, now: float) -> list[dict[str, Any]]:
        self._learners = {k: v for k, v in self._learners.items() if now - v[2] < _SILENT_SECONDS}
        return [
            {**request._asdict(), "name": request.name or None, "waited": now - since}
            for request, since, _ in self._learners.values()
        ]
