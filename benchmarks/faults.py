"""Things that go wrong on demand: a broker that restarts, a bad network and a deaf client."""

import asyncio
import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import psutil
import zmq

from envserver.broker.launching import launch_broker
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.protocol import values
from envserver_client.protocol.messages import encode
from envserver_client.transport.addresses import parse_address
from envserver_client.transport.channel import new_context

_GREETING_BYTES = 64  # ZeroMQ's transport (RFC 23): a greeting, then frames of flags, size and body
_LONG, _COMMAND = 2, 4


def low_port() -> int:
    """A port below those that the system hands out, so that a restart finds its range free."""
    return secrets.choice(range(10_000, 30_000))


class Broker:
    """A broker process on loopback, which comes back on the same ports.

    Without keys it admits anyone, since an owner's secret is not sent through a `FaultyRelay`.
    """

    def __init__(self, **config: Any) -> None:
        access = {"insecure": "keys" not in config}
        self._config: dict[str, Any] = {"port": low_port(), "max_workers": 8, **access, **config}
        self.start()
        port = parse_address(self.address).port
        self._config.update(port=port, strict_port=True)
        self.ports = range(port, port + 1 + self._config["max_workers"])

    def start(self) -> None:
        with open(os.devnull, "wb") as log:
            self.process, self.address = launch_broker({"owner": os.getpid(), **self._config}, log)

    def kill(self) -> None:
        """SIGKILL, and wait until its workers have let go of their ports."""
        if self.process.poll() is None:
            self.process.kill()
            self.process.wait()
        while self.held_ports():
            time.sleep(0.01)

    def restart(self) -> None:
        self.kill()
        self.start()

    def held_ports(self) -> list[int]:
        return [
            each.laddr.port
            for each in psutil.net_connections("tcp4")
            if each.status == psutil.CONN_LISTEN
            and each.laddr
            and each.laddr.ip == "127.0.0.1"
            and each.laddr.port in self.ports
        ]

    def ask(self, op: str, content: object = None, **fields: Any) -> Any:
        with new_context() as context:
            link = BrokerClient(context, Server(parse_address(self.address)))
            try:
                return link.ask(op, 60.0, content, **fields)
            finally:
                link.close()

    def __enter__(self) -> "Broker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.terminate()
        self.process.wait()


_PAUSE = """
import os, signal, sys, time
from contextlib import suppress
for number in (signal.SIGSTOP, signal.SIGCONT):
    for pid in sys.argv[2:]:
        with suppress(ProcessLookupError):
            os.kill(int(pid), number)
    time.sleep(float(sys.argv[1]) if number == signal.SIGSTOP else 0)
"""


def pause(pids: Iterable[int], seconds: float) -> None:
    """Suspend these processes, and resume them. This one may be among them."""
    subprocess.run([sys.executable, "-Ic", _PAUSE, *map(str, (seconds, *pids))], check=True)


class DeafClient:
    """A client with a pool of its own, which sends to its worker and the broker and never reads."""

    def __init__(self, broker: Broker, reads: bool = False) -> None:
        """With `reads` it is the control: a client that does the same, and takes its replies."""
        self._reads = reads
        self._broker, self._pool, self._id = broker, secrets.token_hex(16), secrets.token_hex(16)
        share = {"slots": 1, "hosted_envs": 1, "steps": 0}
        opening = {"num_envs": 1, "shards": [{"worker": self._id, "slot": 0}], **share}
        (worker,) = broker.ask("open", opening, pool=self._pool)["workers"]
        self.pid: int = worker["pid"]
        self._context, self._seq = new_context(), 0
        self._sockets = [self._context.socket(zmq.DEALER) for _ in range(2)]
        for each, port in zip(self._sockets, (broker.ports[0], worker["port"]), strict=True):
            if not reads:
                each.rcvhwm, each.rcvbuf = 1, 4096
            each.connect(f"tcp://127.0.0.1:{port}")
        self._send("init", values.pack({"envs": ["Pong"], "num_envs": 1}))
        self._send("reset", b"", values.pack({}))

    def pester(self) -> None:
        """A step, whose reply is a whole stack, and a status."""
        for each in self._sockets:
            while self._reads and each.poll(0):
                each.recv()
        self._send("step", b"", bytes(8))
        for op in ("status", "renew"):
            self._sockets[0].send(encode({"op": op, "seq": self._seq, "pool": self._pool}))

    def _send(self, op: str, *parts: bytes) -> None:
        self._seq += 1
        header = {"op": op, "seq": self._seq, "worker": self._id, "encoding": "stacks"}
        self._sockets[1].send(encode(header, parts))

    def __enter__(self) -> "DeafClient":
        return self

    def __exit__(self, *_: object) -> None:
        self._context.destroy()
        self._broker.ask("close", pool=self._pool)


class Mishap(NamedTuple):
    kind: str
    """drop, delay, duplicate, cut, or stall: a connection that goes silent and stays open."""
    to_server: bool
    seconds: float = 0.0
    """How late a delayed message or a duplicate comes. Later messages overtake it."""


class FaultyRelay:
    """Listens on 127.0.0.2, and passes each of these ports on to the same one of 127.0.0.1."""

    def __init__(self, ports: Iterable[int]) -> None:
        self.waiting: deque[Mishap] = deque()
        """The first of these befalls the next message that goes its way."""
        self.struck: Counter[str] = Counter()
        self._listeners = {port: socket.create_server(("127.0.0.2", port)) for port in ports}
        self.address = f"tcp://127.0.0.2:{min(self._listeners)}"
        self._writers: set[asyncio.StreamWriter] = set()
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._thread = threading.Thread(target=self._loop.run_until_complete, args=[self._serve()])
        self._thread.start()

    def cut_all(self) -> None:
        async def cut() -> None:
            for writer in self._writers:
                writer.transport.abort()

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    async def _serve(self) -> None:
        servers = [
            await asyncio.start_server(partial(self._join, port), sock=listener)
            for port, listener in self._listeners.items()
        ]
        await self._closed.wait()
        for server in servers:
            server.close()
        while others := asyncio.all_tasks() - {asyncio.current_task()}:
            for writer in self._writers:
                writer.transport.abort()
            await asyncio.wait(others, timeout=0.05)

    async def _join(
        self, port: int, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        writers, pumps = [to_client], []
        with suppress(OSError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
            writers.append(to_server)
            self._writers.update(writers)
            pumps.append(asyncio.create_task(self._pump(from_client, to_server, True)))
            pumps.append(asyncio.create_task(self._pump(from_server, to_client, False)))
            await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
        self._writers.difference_update(writers)
        for writer in writers:
            writer.close()
        await asyncio.gather(*pumps)

    async def _pump(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, to_server: bool
    ) -> None:
        def write(data: bytes) -> None:
            if not writer.is_closing():
                writer.write(data)

        with suppress(OSError, asyncio.IncompleteReadError):
            for size in (10, 1, _GREETING_BYTES - 11):  # each side waits for the other's pieces
                write(await reader.readexactly(size))
            while True:
                flags = await reader.readexactly(1)
                length = await reader.readexactly(8 if flags[0] & _LONG else 1)
                frame = flags + length + await reader.readexactly(int.from_bytes(length, "big"))
                spared = flags[0] & _COMMAND or not self.waiting
                if spared or self.waiting[0].to_server != to_server:
                    write(frame)
                    continue
                kind, _, seconds = self.waiting.popleft()
                self.struck[kind] += 1
                if kind == "duplicate":
                    write(frame)
                if kind in ("duplicate", "delay"):
                    self._loop.call_later(seconds, write, frame)
                elif kind == "cut":
                    write(frame[: len(frame) // 2])
                    return
                elif kind == "stall":
                    while await reader.read(1 << 16):
                        pass
                    return

    def __enter__(self) -> "FaultyRelay":
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._closed.set)
        self._thread.join()
        self._loop.close()
