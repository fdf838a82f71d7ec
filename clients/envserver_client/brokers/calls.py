"""Questions to one broker."""

import secrets
from typing import Any, NamedTuple

from envserver_client.clock import Deadline, running_time
from envserver_client.protocol import channel as c
from envserver_client.protocol import values
from envserver_client.protocol.addresses import Address
from envserver_client.protocol.channel import Channel, Context
from envserver_client.protocol.errors import AccessError, ConnectError, DeadlineError
from envserver_client.protocol.keys import ClientKey
from envserver_client.protocol.messages import Header, decode, encode
from envserver_client.version import __version__

_FIRST_RESEND_SECONDS = 0.2
_SLICE_MS = 20
_MISMATCHES = 2  # one may be only a connection that was cut as it opened
_THIS_PROGRAM = secrets.token_hex(8)
"""By this a broker without keys knows which pools belong to one client."""


class HandshakeError(AccessError):
    """A connection that opens and is then dropped. ZeroMQ gives no reason."""


class Server(NamedTuple):
    """A broker, and what it takes to be let in."""

    address: Address
    key: ClientKey | None = None
    secret: str | None = None

    def header(self, op: str, seq: int, **fields: Any) -> Header:
        secret = {"secret": self.secret} if self.secret else {}
        sender = {"version": __version__, "client": _THIS_PROGRAM, **secret}
        return {"op": op, "seq": seq, **sender, **fields}

    def __repr__(self) -> str:
        return f"<Server {self.address}>"


class BrokerClient:
    """Every question may safely be asked twice, so a lost one is simply sent again."""

    def __init__(self, context: Context, server: Server) -> None:
        self.server = server
        self._context = context
        self._channel: Channel | None = None
        self._seq = 0

    def ask(self, op: str, timeout: float, content: object = None, **fields: Any) -> Any:
        self._seq += 1
        parts = [] if content is None else [values.pack(content)]
        request = encode(self.server.header(op, self._seq, **fields), parts)
        try:
            reply = self._exchange(request, timeout)
        except (ConnectError, AccessError, DeadlineError):
            self.close()  # so that the next question finds no stale request or event
            raise
        return values.unpack(decode(reply).checked().part(0))

    def _exchange(self, request: bytes, timeout: float) -> bytes:
        address = self.server.address
        if self._channel is not None and self._channel.events() & ~c.GREETED:
            self.close()
        if self._channel is None:
            self._channel = Channel(self._context, address.resolved(), self.server.key)
        channel = self._channel
        resend_at, pause, mismatches = running_time(), _FIRST_RESEND_SECONDS, 0
        deadline = Deadline(timeout)
        while deadline.left():
            if (now := running_time()) >= resend_at:
                channel.send(request)
                resend_at, pause = now + pause, min(2 * pause, 2.0)
            while channel.socket.poll(_SLICE_MS):
                reply = channel.socket.recv()
                if decode(reply).header.get("seq") == self._seq:
                    return reply
            events = channel.events()
            mismatches += bool(events & c.MISMATCH) + bool(events & c.WRONG_MECHANISM)
            if events & c.REFUSED:
                raise ConnectError(
                    f"Nothing is listening at {address}. Start a daemon there with "
                    "`envserver start`, or use envserver.make()."
                )
            if events & c.KEY_REFUSED:
                raise AccessError(f"The server at {address} does not admit this key.")
            if mismatches >= _MISMATCHES:
                raise HandshakeError(self._mismatch())
        raise DeadlineError(f"The broker at {address} did not answer within {timeout:.3g} s.")

    def _mismatch(self) -> str:
        failed = f"The handshake with {self.server.address} failed: "
        if self.server.key is None:
            return failed + (
                "the server needs a key, or is not envserver. Pass key= or set ENVSERVER_KEY to a "
                "file from `envserver keygen`."
            )
        return failed + "this key was made for another server, or the server runs without keys."

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel is not None:
            channel.close()
