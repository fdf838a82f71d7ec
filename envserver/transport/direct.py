"""A worker's listening end without keys, as `Listener` but with no libzmq in between.

transport/zmtp.py gives the reason.
"""

import socket
import time
from collections.abc import Iterable
from typing import Any

from envserver.transport.answers import LARGEST_FRAME, QUEUE_LENGTH, Handler, answer
from envserver_client.transport.polling import READABLE, WRITABLE, Poller
from envserver_client.transport.zmtp import Multipart, Stream

_HANDSHAKE_SECONDS = 30
_ACCEPT_PAUSE = 0.01


class DirectListener:
    def __init__(self, bound: socket.socket) -> None:
        """Takes over `bound`, which is listening."""
        bound.setblocking(False)
        self._bound = bound
        self._peers: dict[int, Stream] = {}
        """By file descriptor."""
        self._handshakes: dict[int, float] = {}
        """For each peer that has yet to complete its handshake, when it must have."""
        self._poller = Poller(may_spin=True)
        self._watch()

    def wait(self, seconds: float) -> Iterable[Any]:
        """Wait until there is something to `serve`."""
        if self._handshakes:
            now = time.monotonic()
            for fd in [fd for fd, deadline in self._handshakes.items() if deadline < now]:
                self._drop(fd)
        return self._poller.poll(self._watched, seconds)

    def serve(self, fd: Any, handle: Handler) -> None:
        if (peer := self._peers.get(fd)) is None:
            self._accept()
            return
        was_blocked = bool(peer.unsent)
        try:
            if was_blocked:
                peer.flush()
            requests = peer.receive()
        except OSError:
            self._drop(fd)
            return
        for data in requests:
            frames = data.frames if type(data) is Multipart else 1
            reply = answer(b"", data, frames, handle)
            if reply is not None and len(peer.unsent) < QUEUE_LENGTH:
                try:  # noqa: SIM105 - a context manager would cost a microsecond on every step
                    peer.send(reply)
                except OSError:  # the next poll finds the connection broken
                    pass
        if self._handshakes and peer.ready:
            self._handshakes.pop(fd, None)
        if was_blocked != bool(peer.unsent):
            self._watch()

    def _watch(self) -> None:
        self._watched = [
            (fd, READABLE | WRITABLE if peer.unsent else READABLE)
            for fd, peer in self._peers.items()
        ]
        self._watched.append((self._bound.fileno(), READABLE))

    def _accept(self) -> None:
        try:
            accepted = self._bound.accept()[0]
            self._peers[accepted.fileno()] = Stream(accepted, b"ROUTER", LARGEST_FRAME)
        except OSError:  # the peer has gone again, or there is no descriptor to spare
            time.sleep(_ACCEPT_PAUSE)
            return
        self._handshakes[accepted.fileno()] = time.monotonic() + _HANDSHAKE_SECONDS
        self._watch()

    def _drop(self, fd: int) -> None:
        self._handshakes.pop(fd, None)
        self._peers.pop(fd).socket.close()
        self._watch()
