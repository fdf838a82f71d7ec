"""A worker's listening end, as `Listener` but with no libzmq in between.

transport/zmtp.py gives the reason.
"""

import socket
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

from envserver.transport.answers import LARGEST_FRAME, QUEUE_LENGTH, Handler, answer
from envserver.transport.keyring import Keyring
from envserver_client.transport import zmtp
from envserver_client.transport.polling import READABLE, WRITABLE
from envserver_client.transport.zmtp import Multipart, Stream

_HANDSHAKE_SECONDS = 30
_ACCEPT_PAUSE = 0.01


class DirectListener:
    def __init__(self, bound: socket.socket, keyring: Keyring | None) -> None:
        """Takes over `bound`, which is listening."""
        bound.setblocking(False)
        self._bound, self._keyring = bound, keyring
        self._key = keyring.own_key() if keyring else None
        self._peers: dict[int, Stream] = {}
        """By file descriptor."""
        self._handshakes: dict[int, float] = {}
        """For each peer that has yet to complete its handshake, when it must have."""
        self._poller = zmtp.Poller(True)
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
            if was_blocked and peer.link:
                peer.unsent = peer.link.flush()
            requests = peer.receive()
        except OSError:
            self._drop(fd)
            return
        for data in requests:
            frames = data.frames if type(data) is Multipart else 1
            reply = answer(b"", data, frames, handle)
            if reply is not None and peer.link and peer.unsent < QUEUE_LENGTH:
                try:
                    peer.unsent = peer.link.send(reply)
                except OSError:
                    self._drop(fd)
                    return
        if self._handshakes and peer.link:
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
            accepted, (origin, *_) = self._bound.accept()
            admits = partial(self._admits, origin)
            self._peers[accepted.fileno()] = Stream(accepted, LARGEST_FRAME, self._key, admits)
        except OSError:  # the peer has gone again, or there is no descriptor to spare
            time.sleep(_ACCEPT_PAUSE)
            return
        self._handshakes[accepted.fileno()] = time.monotonic() + _HANDSHAKE_SECONDS
        self._watch()

    def _admits(self, origin: str, public: str) -> bool:
        return self._keyring is not None and self._keyring.lets_in(public, origin)

    def _drop(self, fd: int) -> None:
        self._handshakes.pop(fd, None)
        self._peers.pop(fd).close()
        self._watch()
