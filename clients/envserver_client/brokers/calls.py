"""Questions to one broker."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from envserver_client import limits
from envserver_client.brokers.records import DaemonRecord, running_at
from envserver_client.errors import AccessError, ConnectError, DeadlineError
from envserver_client.protocol import values
from envserver_client.protocol.messages import Header, Message, decode, encode
from envserver_client.system.clock import Deadline, running_time
from envserver_client.system.machine import user_name
from envserver_client.transport import channel as c
from envserver_client.transport.addresses import Address
from envserver_client.transport.channel import Channel, Context
from envserver_client.transport.keys import ClientKey
from envserver_client.version import __version__

_FIRST_RESEND_SECONDS = 0.2
_CONNECT_SECONDS = 1.5  # before a name's next address is tried
_SLICE_MS = 20
_MISMATCHES = 2  # one may be only a connection that was cut as it opened
_THIS_PROGRAM = secrets.token_hex(16)
"""By this secret a broker without keys knows which pools belong to one client."""
_USER = user_name()[: limits.NAME_LENGTH].encode(errors="replace").decode()


class HandshakeError(AccessError):
    """A connection that opens and is then dropped. ZeroMQ gives no reason."""


@dataclass(unsafe_hash=True)
class Server:
    """A broker, and what it takes to be let in."""

    address: Address
    key: ClientKey | None = None
    secret: str | None = None
    """With neither this nor a key, the secret is looked up in this user's records."""
    _record: DaemonRecord | None = field(default=None, init=False, compare=False)
    _turn: int = field(default=0, init=False, compare=False)
    """Which of the name's addresses is in use."""
    answered: bool = field(default=False, init=False, compare=False)

    def resolved(self) -> Address:
        found = self.address.resolved()
        return found[self._turn % len(found)]

    @property
    def is_found(self) -> bool:
        """It then stays at that address, so that its secret goes to no other."""
        return self.answered or self._record is not None

    def try_next_address(self) -> None:
        self._turn += 1

    def current_secret(self) -> str | None:
        """A daemon has a new one after each start.

        Once this user's daemon has been found at the address, nothing else there is spoken to.
        Another user may take the port while it is down, and must not learn workers' ids.
        """
        if self.key or self.secret:
            return self.secret
        if (record := self._record) is None or not record.alive:
            if record := running_at(self.resolved):
                self._record = record
            elif self._record is not None:
                raise ConnectError(f"Your daemon at {self.address} has stopped.")
        return record.secret if record else None

    def header(self, op: str, seq: int, **fields: Any) -> Header:
        """Make one for each sending, and keep none."""
        sender = {"version": __version__, "client": _THIS_PROGRAM, "user": _USER}
        if secret := self.current_secret():
            sender["secret"] = secret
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
        try:
            secret = self.server.current_secret()
            reply = self._exchange(
                lambda: encode(self.server.header(op, self._seq, **fields), parts), timeout
            )
            if reply.header.get("error") == "access" and secret != self.server.current_secret():
                return self.ask(op, timeout, content, **fields)  # the daemon has only just started
        except (ConnectError, AccessError, DeadlineError):
            self.close()  # so that the next question finds no stale request or event
            raise
        return values.unpack(reply.checked().part(0))

    def _exchange(self, request: Callable[[], bytes], timeout: float) -> Message:
        server, address = self.server, self.server.address
        if self._channel is not None and self._channel.events() & ~c.GREETED:
            self.close()
        if self._channel is None:
            self._channel = Channel(self._context, server.resolved(), server.key)
        channel, refusals, opened_at = self._channel, 0, running_time()
        resend_at, pause, mismatches = running_time(), _FIRST_RESEND_SECONDS, 0
        addresses = 1 if server.is_found else len(address.resolved())
        deadline = Deadline(timeout)
        while deadline.left():
            if (now := running_time()) >= resend_at:
                channel.send(request())
                resend_at, pause = now + pause, min(2 * pause, 2.0)
            while channel.socket.poll(_SLICE_MS):
                reply = decode(channel.socket.recv())
                if reply.header.get("seq") == self._seq:
                    server.answered = True
                    return reply
            events = channel.events()
            mismatches += bool(events & c.MISMATCH) + bool(events & c.WRONG_MECHANISM)
            refusals += (refused := bool(events & c.REFUSED))
            is_silent = not (channel.connected or mismatches) and now > opened_at + _CONNECT_SECONDS
            if (refused or is_silent) and addresses > max(1, refusals) and not server.is_found:
                server.try_next_address()
                self.close()
                channel = self._channel = Channel(self._context, server.resolved(), server.key)
                resend_at = opened_at = now
            elif refused:
                raise ConnectError(
                    f"Nothing is listening at {address}. Start a daemon there with "
                    "`envserver start`, or use envserver.make()."
                )
            if events & c.KEY_REFUSED:
                raise AccessError(
                    f"The server at {address} does not admit this key. It may have been revoked."
                )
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
