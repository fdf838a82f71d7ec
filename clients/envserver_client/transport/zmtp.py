"""ZeroMQ's wire format on a plain socket, with keys or without.

libzmq passes every message through a thread of its own, and waking those threads takes longer than
a step of several envs. So the two ends of a shard's connection use their sockets themselves. The
bytes are the same, and either end works with libzmq at the other. It needs the C extension.
"""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from envserver_client.system.machine import job_cores, run_as_batch_job, run_on
from envserver_client.transport.handshake import COMMAND, Handshake, without_keys
from envserver_client.transport.keys import ClientKey

AVAILABLE = False
with suppress(ImportError):
    from envserver_client.frames import _stream

    AVAILABLE, Poller = True, _stream.Poller

_PING, _PONG = b"\x04PING", b"\x04PONG"
_PING_CONTEXT = slice(7, 23)
_HANDSHAKE_READ = 4096


class Multipart(bytes):
    """The last frame of a message that had several. envserver's own have one."""

    frames: int


class Stream:
    """One TCP connection. No method blocks, and any raises OSError once it is of no more use."""

    def __init__(
        self,
        plain: socket.socket,
        largest: int,
        key: ClientKey | None,
        admits: Callable[[str], bool] | None = None,
    ) -> None:
        """With `admits` it is the server's end. A frame past `largest` ends the connection."""
        self.socket, self._largest = plain, largest
        self.fd = plain.fileno()
        """What is readable when there is something to `receive`."""
        self.link: _stream.Link | None = None
        """Messages may be sent through it, once the handshake has made it."""
        self.unsent = 0
        """The frames that wait for the link's `flush`. Whoever sends or flushes sets this."""
        self.has_thread = False
        self._bell: tuple[socket.socket, ...] = ()
        self._earlier_frames = 0
        plain.setblocking(False)
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if key is None:
            self._handshake = Handshake(b"NULL", without_keys(bool(admits)), plain.sendall)
        else:
            from envserver_client.transport import curve  # which loads libsodium

            commands = curve.as_server(key, admits) if admits else curve.as_client(key)
            self._handshake = Handshake(b"CURVE", commands, plain.sendall)
        # A server speaks first, so a client need not watch for its connection to be made.
        self._greeting = b"" if admits else self._handshake.greeting
        if admits:
            plain.sendall(self._handshake.greeting)

    def receive(self) -> list[bytes]:
        """Read once, and return the messages that this completes."""
        frames: list[Any] = self.link.receive() if self.link else self._shake_hands()
        if self._earlier_frames or tuple in map(type, frames):
            return self._messages_among(frames)
        return frames

    def _shake_hands(self) -> list[Any]:
        try:
            data = self.socket.recv(_HANDSHAKE_READ)
        except BlockingIOError:
            return []
        if not data:
            raise ConnectionResetError("The other end has closed the connection.")
        greeting, self._greeting, handshake = self._greeting, b"", self._handshake
        if greeting:
            self.socket.sendall(greeting)
        if not handshake.feed(data):
            return []
        self.link = _stream.Link(self.fd, self._largest, handshake.unread, handshake.cipher)
        return self.link.receive()

    def _messages_among(self, frames: list[Any]) -> list[bytes]:
        messages: list[bytes] = []
        for frame in frames:
            flags, body = frame if type(frame) is tuple else (0, frame)
            if flags & COMMAND:
                if self.link and body.startswith(_PING) and not self.unsent:
                    self.unsent = self.link.send_command(_PONG + body[_PING_CONTEXT])
            elif flags:
                self._earlier_frames += 1
            elif self._earlier_frames:
                messages.append(last := Multipart(body))
                last.frames, self._earlier_frames = self._earlier_frames + 1, 0
            else:
                messages.append(body)
        return messages

    def start_thread(self) -> None:
        """Have a thread read the socket from now on, so that the link can `delegate`."""
        assert self.link is not None
        self._bell = threads_end, own_end = socket.socketpair()
        threads_end.setblocking(False)
        own_end.setblocking(False)
        self.link.hand_over(threads_end.fileno(), own_end.fileno())
        self.fd, self.has_thread, name = own_end.fileno(), True, "envserver receiver"
        threading.Thread(target=self._run, args=(job_cores(),), name=name, daemon=True).start()

    def _run(self, cores: set[int]) -> None:
        assert self.link is not None
        run_on(cores)
        run_as_batch_job()
        self.link.run()

    def close(self) -> None:
        if self.link:
            self.link.close()
        for each in self.socket, *self._bell:
            each.close()
