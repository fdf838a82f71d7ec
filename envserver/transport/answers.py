"""What every listener does with a message, and the limits that it keeps."""

from collections.abc import Callable

from envserver_client import limits
from envserver_client.errors import EnvServerError, ProtocolError
from envserver_client.protocol.messages import (
    Message,
    VersionError,
    check_request_size,
    decode,
    encode,
    error_reply,
    refuse_version,
)

Handler = Callable[[bytes, Message, bytes], bytes | None]
"""Takes the peer, its request and that request's bytes, and gives the reply, if any."""

QUEUE_LENGTH = limits.WINDOW
"""Messages for each peer, in each direction. This bounds what a client that never reads holds."""

LARGEST_FRAME = 2 * limits.REQUEST_BYTES
"""A peer that sends more is dropped. One that is only somewhat past our limit is told so."""


def answer(peer: bytes, data: bytes, frames: int, handle: Handler) -> bytes | None:
    """The reply to a message of so many frames, if it gets one. Our errors become replies."""
    request = None
    try:
        if frames > 1:
            raise ProtocolError(f"A message is one frame, and this has {frames}.")
        request = decode(data)
        if len(data) > limits.REQUEST_BYTES:
            check_request_size(len(data))
        return handle(peer, request, data)
    except VersionError:
        return refuse_version(data)
    except EnvServerError as error:
        header, parts = error_reply(error)
        seq = request and request.header.get("seq")
        return encode({**header, "seq": seq if type(seq) is int else 0}, parts)
