"""The operator's side of `peek`: it fetches screenshots from the workers of one pool."""

import time
from typing import Any

from envserver.monitoring.screen_reader import MAX_WATCHED_ENVS
from envserver.monitoring.screenshot_buffer import MAX_BUFFER_BYTES
from envserver_client.brokers.calls import Server
from envserver_client.protocol import values
from envserver_client.protocol.messages import decode, encode
from envserver_client.transport.channel import Channel, Context, Socket
from envserver_client.transport.polling import readable

_LARGEST_REPLY = 2 * MAX_WATCHED_ENVS * MAX_BUFFER_BYTES


class Viewer:
    """A viewer never has more than one request waiting at a worker, however slow that worker is."""

    def __init__(self, context: Context, server: Server, token: str) -> None:
        self._context, self._server, self._token = context, server, token
        self._channels: dict[int, Channel] = {}
        """By the worker's pid, since the next worker may have the same port."""
        self._waiting: set[Socket] = set()

    def peek(
        self, pool: dict[str, Any], seconds: float, camera: str = "", **query: list[int]
    ) -> dict[str, Any]:
        """Merge the replies that come within `seconds`. A later reply is part of the next call's.

        `pool` is from the broker's status, and `query` is described in `screen_reader.py`.
        """
        workers = {worker["pid"]: worker for worker in pool["workers"] if worker["alive"]}
        for pid in self._channels.keys() - workers.keys():
            self._drop(pid)
        request = encode(
            {"op": "peek", "seq": 1, "token": self._token},
            [values.pack({"camera": camera, **query})],
        )
        wanted, asked = {env for envs in query.values() for env in envs}, set()
        for pid, worker in workers.items():
            if any(0 <= env - worker["first_env"] < worker["num_envs"] for env in wanted):
                channel = self._channel(pid, worker["port"])
                if channel.socket not in self._waiting:
                    channel.send(request)
                    asked.add(channel.socket)
        self._waiting |= asked
        return self._collect(asked or self._waiting, time.monotonic() + seconds)

    def _collect(self, awaited: set[Socket], deadline: float) -> dict[str, Any]:
        merged: dict[str, Any] = {"tiles": {}, "film": {}}
        while awaited & self._waiting and (left := deadline - time.monotonic()) > 0:
            for ready in readable(self._waiting, left):
                self._waiting.remove(ready)
                answer = values.unpack(decode(ready.recv()).checked().part(0), _LARGEST_REPLY)
                for name in ("tiles", "film"):
                    merged[name].update(answer.pop(name, {}))
                merged.update(answer)
        return merged

    def _channel(self, pid: int, port: int) -> Channel:
        if pid not in self._channels:
            address = self._server.resolved()._replace(port=port)
            self._channels[pid] = Channel(self._context, address, self._server.key)
        return self._channels[pid]

    def _drop(self, pid: int) -> None:
        channel = self._channels.pop(pid)
        self._waiting.discard(channel.socket)
        channel.close()

    def close(self) -> None:
        for pid in list(self._channels):
            self._drop(pid)


def envs_of(pool: dict[str, Any]) -> list[int]:
    """The envs of a pool that are on this machine."""
    spans = ((worker["first_env"], worker["num_envs"]) for worker in pool["workers"])
    return [env for first, count in spans for env in range(first, first + count)]
