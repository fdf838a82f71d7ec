"""Where the dashboard's figures and pictures come from. Nothing is fetched until it is wanted."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from envserver.monitoring.viewer import Viewer
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.errors import EnvServerError
from envserver_client.transport.channel import new_context

MAX_VIEWERS = 64
_ANSWER_SECONDS = 3.0

T = TypeVar("T")


class DataSource:
    def __init__(self, server: Server, operator_token: str) -> None:
        self._server, self._token = server, operator_token
        self._context = new_context()
        self._client = BrokerClient(self._context, server)
        self._threads = ThreadPoolExecutor(MAX_VIEWERS + 1)
        self._lock = asyncio.Lock()
        self._answer: dict[str, Any] | EnvServerError = {}
        self._answered = float("-inf")

    async def in_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    async def status(self, max_age: float = 0.0) -> dict[str, Any]:
        """The broker's status. Concurrent callers share one request."""
        wanted = time.monotonic() - max_age
        async with self._lock:
            if self._answered < wanted:
                self._answer = await self.in_thread(partial(self._ask, "status"))
                self._answered = time.monotonic()
        return _checked(self._answer)

    async def ask(self, op: str, **fields: Any) -> dict[str, Any]:
        await self.status(max_age=_ANSWER_SECONDS)  # so that no queue forms for a silent broker
        async with self._lock:
            return _checked(await self.in_thread(partial(self._ask, op, **fields)))

    def _ask(self, op: str, **fields: Any) -> dict[str, Any] | EnvServerError:
        """Whoever has the dashboard's token sees what the operator sees."""
        try:
            answer: dict[str, Any] = self._client.ask(
                op, _ANSWER_SECONDS, token=self._token, **fields
            )
        except EnvServerError as error:
            return error
        if op == "status":  # a saved or shared copy must not give the token away
            answer["dashboard"] = answer["dashboard"].partition("/?")[0]
        return answer

    def viewer(self) -> Viewer:
        return Viewer(self._context, self._server, self._token)


def _checked(answer: dict[str, Any] | EnvServerError) -> dict[str, Any]:
    if isinstance(answer, EnvServerError):
        raise answer.with_traceback(None)
    return answer
