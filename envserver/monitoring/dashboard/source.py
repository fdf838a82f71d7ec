"""Where the dashboard's figures and pictures come from. Nothing is fetched until it is wanted."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from envserver.monitoring.viewer import Viewer
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.protocol.channel import new_context
from envserver_client.protocol.errors import EnvServerError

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
        """The broker's status, with histories. Concurrent callers share one request."""
        wanted = time.monotonic() - max_age
        async with self._lock:
            if self._answered < wanted:
                self._answer = await self.in_thread(self._ask)
                self._answered = time.monotonic()
        if isinstance(self._answer, EnvServerError):
            raise self._answer.with_traceback(None)
        return self._answer

    def _ask(self) -> dict[str, Any] | EnvServerError:
        # This asks without the operator's token, so the reply leaves out the dashboard's token.
        try:
            status: dict[str, Any] = self._client.ask("status", _ANSWER_SECONDS, history=True)
        except EnvServerError as error:
            return error
        return status

    def viewer(self) -> Viewer:
        return Viewer(self._context, self._server, self._token)
