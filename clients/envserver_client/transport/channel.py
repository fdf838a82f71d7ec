"""The connecting end of a connection: a DEALER socket, and the monitor that tells its fate."""

import math
import struct
from collections.abc import Container
from typing import Any
from uuid import uuid4

import zmq

from envserver_client import limits
from envserver_client.transport.addresses import Address
from envserver_client.transport.keys import ClientKey
from envserver_client.transport.polling import READABLE, Watched

Socket = zmq.Socket[bytes]
Context = zmq.Context[Socket]

REFUSED = int(zmq.EVENT_CLOSED)  # not CONNECT_RETRIED, which also follows a failed handshake
CUT = int(zmq.EVENT_DISCONNECTED)
GREETED = int(zmq.EVENT_HANDSHAKE_SUCCEEDED)
KEY_REFUSED = int(zmq.EVENT_HANDSHAKE_FAILED_AUTH)
WRONG_MECHANISM = int(zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL)
MISMATCH = int(zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL) | WRONG_MECHANISM

_NOW = int(zmq.NOBLOCK)
_EVENT = struct.Struct("=HI")
_MAX_SOCKETS = 20_000


def new_context() -> Context:
    context: Context = zmq.Context()
    context.set(zmq.MAX_SOCKETS, _MAX_SOCKETS)
    context.setsockopt(zmq.LINGER, 0)
    return context


class Channel:
    """Sends never block and never fail: whoever wants an answer sends again until it comes."""

    due_at = math.inf
    """When to call `receive`, if there is nothing to watch. There always is something."""

    def __init__(self, context: Context, address: Address, key: ClientKey | None) -> None:
        self.connected = False
        """As of the last call of `events`."""
        self.socket = context.socket(zmq.DEALER)
        self.socket.ipv6 = address.ipv6
        self.socket.sndhwm = limits.WINDOW
        self.socket.maxmsgsize = limits.REPLY_BYTES
        self.socket.reconnect_ivl = 20
        self.socket.reconnect_ivl_max = 200
        self.socket.tcp_keepalive = 1
        if key is not None:
            self.socket.curve_publickey = key.public.encode()
            self.socket.curve_secretkey = key.secret.encode()
            self.socket.curve_serverkey = key.server.encode()
        # An unread monitor would fill up and then block the context's only I/O thread.
        endpoint = f"inproc://monitor-{uuid4()}"
        self.socket.monitor(endpoint, REFUSED | CUT | GREETED | KEY_REFUSED | MISMATCH)
        self.monitor = context.socket(zmq.PAIR)
        self.monitor.rcvhwm = 0
        self.monitor.connect(endpoint)
        self.socket.connect(str(address))

    def send(self, data: bytes, follows: bool = False) -> None:
        try:  # noqa: SIM105 - a context manager would cost a microsecond on every step
            self.socket.send(data, _NOW)
        except zmq.Again:
            pass

    def delegate(self, data: bytes, mark: bytes, target: object) -> bool:
        """Only a `DirectChannel` can."""
        return False

    def watched(self) -> list[Watched]:
        return [(self.monitor, READABLE), (self.socket, READABLE)]

    def receive(self, ready: Container[Any]) -> list[bytes]:
        """Messages that have arrived. `ready` is what a poll has just returned."""
        return [self.socket.recv()] if self.socket in ready else []

    def has_events(self, ready: Container[Any]) -> bool:
        return self.monitor in ready

    def events(self) -> int:
        """What has happened to the connection since the last call, as a mask."""
        mask = 0
        while self.monitor.poll(0):
            # An event is two frames. Each is read by itself, so an interrupt misaligns nothing.
            frame = self.monitor.recv()
            if len(frame) == _EVENT.size:  # the other frame is an address, which is longer
                event = _EVENT.unpack(frame)[0]
                mask, self.connected = mask | event, event == GREETED
        return mask

    def close(self) -> None:
        if not self.socket.closed:
            self.socket.monitor(None, 0)
            self.socket.close()
        self.monitor.close()
