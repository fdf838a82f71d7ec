"""ZeroMQ's greeting and handshake (ZMTP 3.0, RFC 23), for either end. It knows no socket."""

from collections.abc import Callable, Generator

Cipher = tuple[int, int, bytes, bool, int, int]
"""The addresses of the functions that seal and open a box, the session's key, whether this end is
the server, and the latest nonces of this end and of the other."""
Commands = Generator[bytes, bytes, tuple[bytes, Cipher | None]]
"""One end's part of a mechanism. It yields a command, or nothing, and is sent the peer's next one.

It returns its last command, if any, and the cipher for what follows.
"""

COMMAND = 4
_LONG = 2
_GREETING_BYTES = 64
_MECHANISM = slice(12, 32)
_LARGEST_COMMAND = 1 << 14
_READY = b"\x05READY"


class KeyRefusedError(ConnectionAbortedError):
    """The server does not admit the client's key. `last_words` is the command that says so."""

    def __init__(self, last_words: bytes = b"") -> None:
        super().__init__("The key is refused.")
        self.last_words = last_words


def metadata(is_server: bool) -> bytes:
    return b"\x0bSocket-Type\0\0\0\x06" + (b"ROUTER" if is_server else b"DEALER")


def check_metadata(properties: bytes, is_server: bool) -> None:
    """The peer's socket must be of a type that may speak to this end's (RFC 37)."""
    found = {}
    while properties:
        value_at = 5 + properties[0]
        end = value_at + int.from_bytes(properties[value_at - 4 : value_at], "big")
        if end > len(properties):
            raise ConnectionAbortedError("The other end's metadata is cut short.")
        found[properties[1 : value_at - 4].lower()] = properties[value_at:end]
        properties = properties[end:]
    if found.get(b"socket-type") not in (b"DEALER", b"ROUTER", b"REQ" if is_server else b"REP"):
        raise ConnectionAbortedError("The other end has the wrong type of socket.")


def without_keys(is_server: bool) -> Commands:
    if not (ready := (yield _READY + metadata(is_server))).startswith(_READY):
        raise ConnectionAbortedError("The other end has not completed the handshake.")
    check_metadata(ready[len(_READY) :], is_server)
    return b"", None


class Handshake:
    def __init__(self, mechanism: bytes, commands: Commands, send: Callable[[bytes], None]) -> None:
        self.greeting = (b"\xff" + bytes(8) + b"\x7f\x03\x00" + mechanism).ljust(
            _GREETING_BYTES, b"\0"
        )
        """This end's. The owner sends it, before it feeds anything."""
        self.unread = b""
        """Once the handshake is done, what has come after it."""
        self.cipher: Cipher | None = None
        self._commands, self._send, self._greeted = commands, send, False

    def feed(self, data: bytes) -> bool:
        """Take bytes from the peer, and return whether the handshake is done. It raises OSError."""
        self.unread += data
        try:
            if not self._greeted and self._take_greeting():
                self._send_command(next(self._commands))
            while self._greeted and (command := self._take_command()) is not None:
                self._send_command(self._commands.send(command))
        except KeyRefusedError as error:
            self._send_command(error.last_words)
            raise
        except StopIteration as end:
            last, self.cipher = end.value
            self._send_command(last)
            return True
        return False

    def _send_command(self, command: bytes) -> None:
        if command:
            self._send(bytes([COMMAND | _LONG]) + len(command).to_bytes(8, "big") + command)

    def _take_greeting(self) -> bool:
        start = self.unread[:_GREETING_BYTES]
        too_old = len(start) > 10 and (not start[9] & 1 or start[10] < 3)
        if (
            start[0] != 0xFF
            or too_old
            or not self.greeting[_MECHANISM].startswith(start[_MECHANISM])
        ):
            raise ConnectionAbortedError("The other end does not speak ZeroMQ with this mechanism.")
        if len(start) == _GREETING_BYTES:
            self.unread, self._greeted = self.unread[_GREETING_BYTES:], True
        return self._greeted

    def _take_command(self) -> bytes | None:
        unread = self.unread
        if len(unread) < (head := 9 if unread and unread[0] & _LONG else 2):
            return None
        size = int.from_bytes(unread[1:head], "big")
        if not unread[0] & COMMAND or size > _LARGEST_COMMAND:
            raise ConnectionAbortedError("The other end has not completed the handshake.")
        if len(unread) < head + size:
            return None
        self.unread = unread[head + size :]
        return unread[head : head + size]
