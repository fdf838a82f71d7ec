"""The listening end of a connection: a ROUTER on a socket that the broker has already bound."""

import hmac
import logging
import socket
from collections.abc import Callable

import zmq
from zmq.utils import z85

from envserver.transport.keyring import Keyring
from envserver_client.protocol import limits
from envserver_client.protocol.addresses import Address
from envserver_client.protocol.channel import Context
from envserver_client.protocol.errors import AccessError, EnvServerError, ProtocolError
from envserver_client.protocol.messages import (
    Message,
    check_request_size,
    decode,
    encode,
    error_reply,
)

log = logging.getLogger(__name__)

Handler = Callable[[bytes, Message, bytes], bytes | None]
"""Takes the peer, its request and that request's bytes, and gives the reply, if any."""

# Messages for each peer, in each direction. This bounds what a client that never reads can hold.
_QUEUE_LENGTH = 8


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
        router.sndhwm = router.rcvhwm = _QUEUE_LENGTH
        router.ipv6 = self.address.ipv6
        router.tcp_keepalive = 1
        # ZeroMQ silently drops a peer that sends more than this. It is above our own limit, so
        # that a request which is only somewhat too large gets an error that says so.
        router.maxmsgsize = 2 * limits.REQUEST_BYTES
        if keyring is not None:
            authenticator = context.socket(zmq.REP)
            authenticator.bind("inproc://zeromq.zap.01")
            self.sockets.append(authenticator)
            router.curve_secretkey = keyring.own_key().secret.encode()
            router.curve_server = True
            router.zap_domain = b"envserver"
            router.setsockopt(zmq.ZAP_ENFORCE_DOMAIN, 1)
        router.setsockopt(zmq.USE_FD, bound.detach())
        router.bind(str(self.address))

    def serve(self, ready: zmq.Socket[bytes], handle: Handler) -> None:
        """Deal with one message on one of `sockets`, which must be readable."""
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
        seq = None
        try:
            if extra_frames:
                raise ProtocolError(f"A message is one frame, and this has {extra_frames + 1}.")
            data = frame.bytes
            request = decode(data)
            seq = request.header.get("seq")
            check_request_size(len(data))
            # A key that was revoked after its handshake must not renew a lease. Requests for a
            # worker skip this check, which reads files.
            if self._keyring and "worker" not in request.header and not self._keyring.admits(key):
                raise AccessError("The server does not admit this key any more.")
            reply = handle(peer, request, data)
        except EnvServerError as error:
            header, parts = error_reply(error)
            reply = encode({**header, "seq": seq if type(seq) is int else 0}, parts)
        if reply is not None:
            self.send(peer, reply)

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
        admitted = self._keyring.admits(key.decode())
        if not admitted:
            log.warning("Refused the key %s from %s", key.decode(), origin.decode())
        authenticator.send_multipart(
            [version, request_id, b"200" if admitted else b"400", b"", key, b""]
        )

    def close(self) -> None:
        for each in self.sockets:
            each.close(linger=200)  # in milliseconds, so that the reply to `stop` gets out


_MORE_NOW = int(zmq.SNDMORE | zmq.NOBLOCK)


def _key_of(frame: zmq.Frame) -> str:
    """The public key that the sender proved, or none if ZeroMQ let it in unchecked."""
    try:
        return str(frame.get("User-Id"))
    except zmq.ZMQError:
        return ""
