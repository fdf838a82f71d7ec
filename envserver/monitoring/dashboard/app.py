"""The dashboard's routes. Nothing is pushed, so a slow or hidden page costs nothing."""

import asyncio
import base64
import json
import re
import time
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote

from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from envserver.atari.palettes import colours
from envserver.monitoring.dashboard import guard, metrics, table
from envserver.monitoring.dashboard.source import MAX_VIEWERS, DataSource
from envserver.monitoring.history import MOST_RUNS
from envserver.monitoring.screen_reader import MAX_WATCHED_ENVS
from envserver.monitoring.search import Query
from envserver_client.errors import ArgumentError, EnvServerError

_STATIC = Path(__file__).with_name("static")
_PEEK_SECONDS = 0.5
_MIN_REPLY_INTERVAL = 1 / 30
_MAX_QUERY_BYTES = 4096
_LONGEST_FIELD = 200
_QUERY_KEYS = ("tiles", "focus", "replay")


def make_app(source: DataSource, token: str) -> web.Application:
    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path != "/healthz" and not request.path.startswith("/static/"):
            guard.check_token(request, token)
        try:
            return await handler(request)
        except ArgumentError as error:
            raise web.HTTPNotFound(text=f"{error}\n") from None
        except EnvServerError:
            raise web.HTTPServiceUnavailable(text="The broker is not answering.\n") from None

    async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.HEADERS)

    routes = _Routes(source)
    app = web.Application(middlewares=[admit])
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", routes.page)
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/status", routes.status)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get(r"/ended/{skip:\d{1,9}}", routes.ended)
    app.router.add_get("/runs/{run:[0-9a-f]{1,64}}.{format:json|csv}", routes.charts)
    app.router.add_get("/live/status", routes.live_status)
    app.router.add_get(r"/live/pools/{id:\d{1,15}}", routes.live_pool)
    app.router.add_get("/static/palettes.js", routes.palettes)
    app.router.add_static("/static", _STATIC)
    return app


class _Routes:
    def __init__(self, source: DataSource) -> None:
        self._source = source
        self._sockets = 0

    async def page(self, request: web.Request) -> web.StreamResponse:
        return web.FileResponse(_STATIC / "index.html")

    async def palettes(self, request: web.Request) -> web.Response:
        tables = {"ntsc": colours("ntsc").tolist(), "pal": colours("pal").tolist()}
        return web.Response(
            text=f"export default {json.dumps(tables)};", content_type="text/javascript"
        )

    async def health(self, request: web.Request) -> web.Response:
        await self._source.status(max_age=1.0)
        return web.Response(text="ok\n")

    async def status(self, request: web.Request) -> web.Response:
        return web.json_response(await self._source.status())

    async def ended(self, request: web.Request) -> web.Response:
        query = {name: request.query.get(name, "")[:_LONGEST_FIELD] for name in Query._fields}
        if not re.fullmatch(r"[0-9]{1,4}", count := request.query.get("count", "20")):
            raise web.HTTPBadRequest(text="count must be a number of runs.\n")
        skip, most = int(request.match_info["skip"]), min(int(count), MOST_RUNS)
        return web.json_response(await self._source.ask("ended", skip=skip, count=most, **query))

    async def charts(self, request: web.Request) -> web.Response:
        run = request.match_info["run"]
        charts = await self._source.ask("charts", run=run, status="status" in request.query)
        if request.match_info["format"] == "json":
            return web.json_response(charts)
        stem = re.sub(r"\W+", "-", charts["name"] or "")[:60].strip("-") or "run"
        return web.Response(
            body=table.as_csv(charts["name"] or run, charts).encode("utf-8-sig"),  # for Excel
            content_type="text/csv",
            charset="utf-8",
            headers={
                "Content-Disposition": f"attachment; filename*=UTF-8''{quote(stem)}-{run}.csv"
            },
        )

    async def metrics(self, request: web.Request) -> web.Response:
        body = metrics.exposition(await self._source.status())
        return web.Response(body=body, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def live_status(self, request: web.Request) -> web.StreamResponse:
        return await self._serve_websocket(request, lambda _: self._source.status(max_age=0.5))

    async def live_pool(self, request: web.Request) -> web.StreamResponse:
        source, number = self._source, int(request.match_info["id"])

        async def answer(question: Any) -> dict[str, Any]:
            query = _read_query(question)
            for max_age in (2.0, 0.0):
                for pool in (await source.status(max_age))["pools"]:
                    if pool["id"] == number:
                        return await peek(pool, query)
            raise ArgumentError(f"There is no pool {number}.")

        async def peek(pool: dict[str, Any], query: dict[str, list[int]]) -> dict[str, Any]:
            reply: dict[str, Any] = await source.in_thread(
                partial(viewer.peek, pool, _PEEK_SECONDS, "", **query)
            )
            return reply

        with closing(source.viewer()) as viewer:
            return await self._serve_websocket(request, answer)

    async def _serve_websocket(
        self, request: web.Request, answer: Callable[[Any], Awaitable[dict[str, Any]]]
    ) -> web.StreamResponse:
        """Reply to each message on a WebSocket. Both are JSON, with bytes in base64."""
        if self._sockets >= MAX_VIEWERS:
            raise web.HTTPTooManyRequests(text="Too many pages are open.\n")
        websocket = web.WebSocketResponse(
            max_msg_size=_MAX_QUERY_BYTES, compress=False, heartbeat=30
        )
        self._sockets += 1
        try:
            await websocket.prepare(request)
            async for message in websocket:
                if message.type != WSMsgType.TEXT:
                    break
                started = time.monotonic()
                try:
                    reply = await answer(json.loads(message.data))
                except (EnvServerError, ValueError, RecursionError) as error:
                    reply = {"error": str(error)}
                with suppress(ConnectionError):
                    await websocket.send_str(json.dumps(reply, default=_base64))
                await asyncio.sleep(started + _MIN_REPLY_INTERVAL - time.monotonic())
        finally:
            self._sockets -= 1
        return websocket


def _read_query(question: Any) -> dict[str, list[int]]:
    if isinstance(question, dict) and all(
        name in _QUERY_KEYS
        and isinstance(envs, list)
        and len(envs) <= MAX_WATCHED_ENVS
        and all(type(env) is int for env in envs)
        for name, envs in question.items()
    ):
        return question
    keys = ", ".join(_QUERY_KEYS)
    raise ArgumentError(f"A question lists at most {MAX_WATCHED_ENVS} envs under {keys}.")


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
