"""The connecting end of a shard's connection, as `Channel` but with no libzmq in between.

It connects and sends only inside its methods, so its owner polls `watched()` and calls `receive`
for as long as it wants a reply.
"""

import math
import socket
from collections.abc import Container
from typing import Any

from envserver_client import limits
from envserver_client.frames.decoder import Target
from envserver_client.system.clock import running_time
from envserver_client.transport import channel as c
from envserver_client.transport.addresses import Address
from envserver_client.transport.handshake import KeyRefusedError
from envserver_client.transport.keys import ClientKey
from envserver_client.transport.polling import READABLE, WRITABLE, Watched
from envserver_client.transport.zmtp import Stream

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 0.4
_EVENTS = {ConnectionRefusedError: c.REFUSED, KeyRefusedError: c.KEY_REFUSED}


class DirectChannel:
    def __init__(self, address: Address, key: ClientKey | None) -> None:
        self.connected = False
        """As of the last call of `events`."""
        self._address, self._key = address, key
        self._stream: Stream | None = None
        self._waiting: list[bytes] = []
        """The awaited messages that could not be sent yet."""
        self._events = 0
        self._retry_at, self._pause = 0.0, _FIRST_PAUSE
        self._midway = False
        """True outside a method only if Ctrl-C came inside one, which may have lost some bytes."""
        self._may_have_thread = True
        self._connect()

    def _connect(self) -> None:
        self.close()
        self._retry_at = running_time() + self._pause
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
        try:
            plain = socket.socket(socket.AF_INET6 if self._address.ipv6 else socket.AF_INET)
            self._stream = Stream(plain, limits.REPLY_BYTES, self._key)
            plain.connect((self._address.host, self._address.port))
        except BlockingIOError:
            pass
        except OSError as error:
            self._drop(error)

    def _drop(self, error: OSError) -> None:
        if self._stream is not None and self._stream.link:
            self._events, self._retry_at = self._events | c.CUT, 0.0
            self._pause = _FIRST_PAUSE
        else:
            self._events |= _EVENTS.get(type(error), c.MISMATCH)
        self.close()

    def _reconnect_if_due(self) -> None:
        if self._midway or running_time() >= self._retry_at:
            self._midway = True
            self._connect()

    def send(self, data: bytes, follows: bool = False) -> None:
        """Unless it `follows` others that are awaited, any that are still waiting are dropped."""
        if self._midway or self._stream is None:
            self._reconnect_if_due()
        self._midway, stream = True, self._stream
        if stream is None or not stream.link or stream.unsent or self._waiting:
            self._waiting = [*self._waiting, data] if follows else [data]
        else:
            try:
                stream.unsent = stream.link.send(data)
            except OSError as error:
                self._drop(error)
        self._midway = False

    def delegate(self, data: bytes, mark: bytes, target: Target) -> bool:
        """As the link's, if the connection is ready. Otherwise False, with nothing sent."""
        stream = self._stream
        if self._midway or stream is None or not stream.link or stream.unsent or self._waiting:
            return False
        if not stream.has_thread and not self._start_thread(stream):
            return False
        stream.unsent = stream.link.delegate(data, mark, target)
        return True

    def _start_thread(self, stream: Stream) -> bool:
        if self._may_have_thread:
            self._midway = True
            try:
                stream.start_thread()
                self._midway = False
            except (OSError, RuntimeError):  # no file or thread to spare. `send` connects again
                self._may_have_thread = False
        return self._may_have_thread

    @property
    def due_at(self) -> float:
        """When to call `receive`, if there is nothing to watch."""
        if self._midway or self._events:
            return 0.0
        return self._retry_at if self._stream is None else math.inf

    def watched(self) -> list[Watched]:
        if (stream := self._stream) is None or self._midway:
            return []
        if not stream.unsent:
            return [(stream.fd, READABLE)]
        return [(stream.fd, READABLE), (stream.socket.fileno(), WRITABLE)]

    def receive(self, ready: Container[Any]) -> list[bytes]:
        if self._midway or (stream := self._stream) is None:
            self._reconnect_if_due()
            self._midway = False
            return []
        if stream.fd not in ready and not stream.unsent:
            return []
        self._midway, messages = True, []
        try:
            if stream.link and not stream.unsent and not self._waiting:
                messages = stream.receive()
            else:
                messages = self._catch_up(stream)
        except OSError as error:
            self._drop(error)
        self._midway = False
        return messages

    def _catch_up(self, stream: Stream) -> list[bytes]:
        """Go on with the handshake and with what is unsent, and read."""
        had_link, messages = stream.link, stream.receive()
        if link := stream.link:
            self._events |= 0 if had_link else c.GREETED
            stream.unsent = link.flush()
            while self._waiting and not stream.unsent:
                stream.unsent = link.send(self._waiting.pop(0))
        return messages

    def has_events(self, ready: Container[Any]) -> bool:
        return bool(self._events)

    def events(self) -> int:
        mask, self._events = self._events, 0
        self.connected = self._stream is not None and self._stream.link is not None
        return mask

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()  # first, since its thread must not outlive an interrupt here
            self._stream = None
