"""The listening end of a connection: a ROUTER on a socket that the broker has already bound."""

import hmac
import socket
from functools import partial
from typing import Any

import zmq
from zmq.utils import z85
from zmq.utils.monitor import recv_monitor_message

from envserver.logs import refusals
from envserver.transport.answers import LARGEST_FRAME, QUEUE_LENGTH, Handler, answer
from envserver.transport.keyring import Keyring
from envserver_client.errors import AccessError
from envserver_client.protocol.messages import (
    Message,
)
from envserver_client.transport.addresses import Address
from envserver_client.transport.channel import Context
from envserver_client.transport.polling import readable


def is_secret(given: object, secret: str) -> bool:
    return isinstance(given, str) and hmac.compare_digest(given.encode(), secret.encode())


class Listener:
    def __init__(self, context: Context, bound: socket.socket, keyring: Keyring | None) -> None:
        """Takes over `bound`."""
        self._keyring = keyring
        self.address = Address(*bound.getsockname()[:2])
        self._router = router = context.socket(zmq.ROUTER)
        self.sockets = [router]
        router.router_mandatory = True
        router.sndhwm = router.rcvhwm = QUEUE_LENGTH
        router.ipv6 = self.address.ipv6
        router.tcp_keepalive = 1
        router.maxmsgsize = LARGEST_FRAME
        if keyring is not None:
            authenticator = context.socket(zmq.REP)
            authenticator.bind("inproc://zeromq.zap.01")
            self.sockets.append(authenticator)
            router.curve_secretkey = keyring.own_key().secret.encode()
            router.curve_server = True
            router.zap_domain = b"envserver"
            router.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        router.monitor(endpoint := f"inproc://handshakes-{bound.fileno()}", _FAILED)
        self._monitor = context.socket(zmq.PAIR)
        self._monitor.rcvhwm = 0  # a full queue would block the context's only I/O thread
        self._monitor.connect(endpoint)
        self.sockets.append(self._monitor)
        router.setsockopt(zmq.USE_FD, bound.detach())
        router.bind(str(self.address))

    def wait(self, seconds: float) -> list[Any]:
        """Wait until there is something to `serve`."""
        return readable(self.sockets, seconds)

    def serve(self, ready: zmq.Socket[bytes], handle: Handler) -> None:
        """Deal with one message on one of `sockets`, which must be readable."""
        if ready is self._monitor:
            self._note_failed_handshake()
            return
        if ready is not self._router:
            self._check_key(ready)
            return
        peer, frame = ready.recv(), ready.recv(copy=False)
        extra_frames, last = 0, frame
        while last.more:
            extra_frames, last = extra_frames + 1, ready.recv(copy=False)
        key = _key_of(frame) if self._keyring else ""
        if self._keyring and not key:
            return
        if self._keyring:
            handle = partial(self._handle_if_admitted, key, handle)
        reply = answer(peer, frame.bytes, 1 + extra_frames, handle)
        if reply is not None:
            self.send(peer, reply)

    def _handle_if_admitted(
        self, key: str, handle: Handler, peer: bytes, request: Message, data: bytes
    ) -> bytes | None:
        assert self._keyring is not None
        # A key that was revoked after its handshake must not renew a lease. Requests for a worker
        # skip this check, which reads files.
        if "worker" not in request.header:
            if (name := self._keyring.name_of(key)) is None:
                raise AccessError("The server does not admit this key any more: it was revoked.")
            request.header.update(client=key, user=name)  # whatever the sender calls itself
        return handle(peer, request, data)

    def send(self, peer: bytes, data: bytes) -> None:
        """A peer that is gone or is not reading gets nothing. It can ask again."""
        try:
            self._router.send(peer, _MORE_NOW)
        except zmq.ZMQError as error:
            if error.errno not in (zmq.EAGAIN, zmq.EHOSTUNREACH):
                raise
        else:
            self._router.send(data)

    def _check_key(self, authenticator: zmq.Socket[bytes]) -> None:
        """Answer one request of ZeroMQ's authentication protocol (RFC 27)."""
        assert self._keyring is not None
        version, request_id, _, origin, _, _, raw_key = authenticator.recv_multipart()
        key = z85.encode(raw_key)
        admitted = self._keyring.lets_in(key.decode(), origin.decode())
        authenticator.send_multipart(
            [version, request_id, b"200" if admitted else b"400", b"", key, b""]
        )

    def _note_failed_handshake(self) -> None:
        """libzmq does not say whose it was."""
        event = recv_monitor_message(self._monitor)
        if event["value"] == zmq.PROTOCOL_ERROR_ZMTP_CRYPTOGRAPHIC:
            reason = "its key was made for another server"
        elif self._keyring:
            reason = "it has no key, or is not a client of envserver"
        else:
            reason = "it has a key and this daemon has none, or it is not a client of envserver"
        if event["event"] == _HUNG_UP:
            # Whichever end sees a mismatch first hangs up. So does a probe of the port.
            refusals.info("A peer left during its handshake: perhaps %s", reason)
        else:
            refusals.warning("Refused a handshake: %s", reason)

    def close(self) -> None:
        self._router.monitor(None, 0)
        for each in self.sockets:
            each.close(linger=200)  # in milliseconds, so that the reply to `stop` gets out


_HUNG_UP = zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
_FAILED = zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL | _HUNG_UP
_MORE_NOW = int(zmq.SNDMORE | zmq.NOBLOCK)


def _key_of(frame: zmq.Frame) -> str:
    """The public key that the sender proved, or none if ZeroMQ let it in unchecked."""
    try:
        return str(frame.get("User-Id"))
    except zmq.ZMQError:
        return ""
