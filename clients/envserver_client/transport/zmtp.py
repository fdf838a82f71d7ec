"""ZeroMQ's wire format without encryption (ZMTP 3.0 and its NULL mechanism), on a plain socket.

libzmq passes every message through a thread of its own, and waking those threads takes longer than
a step of several envs. So where there are no keys, the two ends of a shard's connection use their
sockets themselves. The bytes are the same, and either end works with libzmq at the other.
"""

import socket
import struct
from collections import deque

_MORE, _LONG, _COMMAND = 1, 2, 4
_LONG_HEAD, _SHORT_HEAD = 9, 2
_GREETING = (b"\xff" + bytes(8) + b"\x7f\x03\x00NULL").ljust(64, b"\0")
_MECHANISM = slice(12, 32)
_READY, _PING, _PONG = b"\x05READY", b"\x04PING", b"\x04PONG"
_PING_CONTEXT = slice(7, 23)
_USUAL_READ, _LARGE_READ = 1 << 16, 1 << 20


class Multipart(bytes):
    """The last frame of a message that had several. envserver's own have one."""

    frames: int


_long_head = struct.Struct(">BQ").pack
"""From a frame's flags and size. We give every frame this head, however short it is."""


class Stream:
    """One TCP connection. No method blocks, and any raises OSError once it is of no more use."""

    def __init__(self, connected: socket.socket, kind: bytes, largest: int) -> None:
        """`kind` is this end's ZeroMQ socket type. A frame past `largest` ends the connection."""
        self.socket, self.fd, self._largest = connected, connected.fileno(), largest
        connected.setblocking(False)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connected.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        ready = _READY + b"\x0bSocket-Type" + len(kind).to_bytes(4, "big") + kind
        self.unsent = deque([memoryview(_GREETING + bytes((_COMMAND, len(ready))) + ready)])
        """Call `flush` when the socket is writable, for as long as this holds anything."""
        self.ready = False
        """Whether the handshake is complete, so that messages may be sent."""
        self._greeted = self._between_messages = False
        self._unread = bytearray()
        self._earlier_frames = 0

    def send(self, message: bytes, flags: int = _LONG) -> None:
        data = _long_head(flags, len(message)) + message
        try:
            if (sent := 0 if self.unsent else self.socket.send(data)) == len(data):
                return
        except BlockingIOError:
            sent = 0
        self.unsent.append(memoryview(data)[sent:])

    def flush(self) -> None:
        try:
            while self.unsent:
                sent = self.socket.send(self.unsent[0])
                if sent < len(self.unsent[0]):
                    self.unsent[0] = self.unsent[0][sent:]
                    return
                self.unsent.popleft()
        except BlockingIOError:
            return

    def receive(self) -> list[bytes]:
        """Read once, and return the messages that this completes."""
        try:
            data = self.socket.recv(_USUAL_READ if self._between_messages else _LARGE_READ)
        except BlockingIOError:
            return []
        body = data[_LONG_HEAD:]
        if self._between_messages and data.startswith(_long_head(_LONG, len(body))):
            return [body]
        if not data:
            raise ConnectionResetError("The other end has closed the connection.")
        self._unread += data
        messages = self._take_messages() if self._greeted or self._take_greeting() else []
        self._between_messages = self.ready and not self._unread and not self._earlier_frames
        return messages

    def _take_greeting(self) -> bool:
        start = self._unread[: len(_GREETING)]
        too_old = len(start) > 10 and (not start[9] & 1 or start[10] < 3)
        if start[0] != 0xFF or too_old or not _GREETING[_MECHANISM].startswith(start[_MECHANISM]):
            raise ConnectionAbortedError("The other end does not speak ZeroMQ without keys.")
        if len(start) == len(_GREETING):
            del self._unread[: len(_GREETING)]
            self._greeted = True
        return self._greeted

    def _take_messages(self) -> list[bytes]:
        messages: list[bytes] = []
        while (frame := self._take_frame()) is not None:
            flags, body = frame
            if flags & _COMMAND or not self.ready:
                self._obey(body if flags & _COMMAND else b"")
            elif flags & _MORE:
                self._earlier_frames += 1
            elif self._earlier_frames:
                messages.append(last := Multipart(body))
                last.frames, self._earlier_frames = self._earlier_frames + 1, 0
            else:
                messages.append(body)
        return messages

    def _take_frame(self) -> tuple[int, bytes] | None:
        unread = self._unread
        head = _LONG_HEAD if unread and unread[0] & _LONG else _SHORT_HEAD
        if len(unread) < head:
            return None
        flags, size = unread[0], int.from_bytes(unread[1:head], "big")
        if size > self._largest:
            raise ConnectionAbortedError("The other end has begun a frame that is too large.")
        if len(unread) < head + size:
            return None
        body = bytes(memoryview(unread)[head : head + size])
        del unread[: head + size]
        return flags, body

    def _obey(self, command: bytes) -> None:
        if not self.ready:
            if not command.startswith(_READY):
                raise ConnectionAbortedError("The other end has not completed the handshake.")
            self.ready = True
        elif command.startswith(_PING) and not self.unsent:
            self.send(_PONG + command[_PING_CONTEXT], _COMMAND | _LONG)
