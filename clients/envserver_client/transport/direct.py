"""The connecting end of a connection without keys, as `Channel` but with no libzmq in between.

Nothing happens in the background. It connects, sends and reads only inside its methods, so its
owner polls `watched()` and calls `receive` for as long as it wants a reply.
"""

import math
import socket
import sys
from collections.abc import Container
from typing import Any

from envserver_client.system.clock import running_time
from envserver_client.transport import channel as c
from envserver_client.transport.addresses import Address
from envserver_client.transport.polling import READABLE, WRITABLE, Watched
from envserver_client.transport.zmtp import Stream

_RETRY_SECONDS = 0.05


class DirectChannel:
    def __init__(self, address: Address) -> None:
        self.connected = False
        """As of the last call of `events`."""
        self._address = address
        self._stream: Stream | None = None
        self._waiting: bytes | None = None
        """The latest message that could not be sent yet. Only the latest is ever awaited."""
        self._events = 0
        self._retry_at = 0.0
        self._midway = False
        """True outside a method only if Ctrl-C came inside one, which may have lost some bytes."""
        self._connect()

    def _connect(self) -> None:
        self.close()
        self._retry_at = running_time() + _RETRY_SECONDS
        try:
            plain = socket.socket(socket.AF_INET6 if self._address.ipv6 else socket.AF_INET)
            self._stream = Stream(plain, b"DEALER", sys.maxsize)
            plain.connect((self._address.host, self._address.port))
        except BlockingIOError:
            pass
        except OSError as error:
            self._drop(error)

    def _drop(self, error: OSError) -> None:
        if self._stream is not None and self._stream.ready:
            self._events, self._retry_at = self._events | c.CUT, 0.0
        else:
            self._events |= c.REFUSED if isinstance(error, ConnectionRefusedError) else c.MISMATCH
        self.close()

    def _reconnect_if_due(self) -> None:
        if self._midway or running_time() >= self._retry_at:
            self._midway = True
            self._connect()

    def send(self, data: bytes) -> None:
        if self._midway or self._stream is None:
            self._reconnect_if_due()
        self._midway, stream = True, self._stream
        if stream is not None and stream.ready and not stream.unsent:
            try:
                stream.send(data)
            except OSError as error:
                self._drop(error)
        else:
            self._waiting = data
        self._midway = False

    @property
    def due_at(self) -> float:
        """When to call `receive`, if there is nothing to watch."""
        if self._midway or self._events:
            return 0.0
        return self._retry_at if self._stream is None else math.inf

    def watched(self) -> list[Watched]:
        if (stream := self._stream) is None or self._midway:
            return []
        return [(stream.fd, READABLE | WRITABLE if stream.unsent else READABLE)]

    def receive(self, ready: Container[Any]) -> list[bytes]:
        if self._midway or self._stream is None:
            self._reconnect_if_due()
        elif self._stream.fd not in ready:
            return []
        self._midway, messages = True, []
        if (stream := self._stream) is not None:
            try:
                if stream.ready and not stream.unsent and self._waiting is None:
                    messages = stream.receive()
                else:
                    messages = self._catch_up(stream)
            except OSError as error:
                self._drop(error)
        self._midway = False
        return messages

    def _catch_up(self, stream: Stream) -> list[bytes]:
        """Go on with the handshake and with what is unsent, and read."""
        was_ready = stream.ready
        stream.flush()
        messages = stream.receive()
        if stream.ready and not was_ready:
            self._events |= c.GREETED
        if self._waiting is not None and stream.ready and not stream.unsent:
            stream.send(self._waiting)
            self._waiting = None
        return messages

    def has_events(self, ready: Container[Any]) -> bool:
        return bool(self._events)

    def events(self) -> int:
        mask, self._events = self._events, 0
        self.connected = self._stream is not None and self._stream.ready
        return mask

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            stream.socket.close()
