"""Framing. A message is one ZeroMQ frame: prefix, two counts, a msgpack header and raw parts.

One frame, since ZeroMQ's size limit bounds a frame and not a message, and since an interrupt
between the frames of a multipart send would corrupt the next one.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

import lz4.block
import msgpack

from envserver_client import limits
from envserver_client.errors import (
    BY_CODE,
    CrashError,
    EnvServerError,
    LimitError,
    ProtocolError,
    RemoteError,
    builtin_of,
    code_of,
    passed_on,
)
from envserver_client.frames.parts import START, join, split
from envserver_client.version import __version__

with suppress(ImportError):
    from envserver_client.frames import _stream

    join, split = _stream.join, _stream.split

VERSION = 2
_MAGIC = b"ENV"
_PREFIX = _MAGIC + bytes([VERSION])

_pack = msgpack.Packer().pack  # threads can share it, since it runs no Python code

Header = dict[str, Any]
Part = bytes | memoryview
T = TypeVar("T")


class VersionError(ProtocolError):
    """A message in another version of the protocol."""


class Message(NamedTuple):
    header: Header
    parts: Sequence[Part] = ()

    def field(self, name: str, kind: type[T], default: T | None = None) -> T:
        return field(self.header, name, kind, default)

    def part(self, index: int) -> Part:
        if index >= len(self.parts):
            raise ProtocolError(f"The message needs {index + 1} parts and has {len(self.parts)}.")
        return self.parts[index]

    def error(self) -> EnvServerError | None:
        """The error that this reply reports, if any."""
        if "error" not in self.header:
            return None
        kind = BY_CODE.get(str(self.header["error"]), EnvServerError)
        text = bytes(self.part(0)).decode(errors="replace")
        return passed_on(kind, self.header.get("exception"), text)

    def checked(self) -> "Message":
        """This reply, unless it reports an error, which is raised."""
        if error := self.error():
            raise error
        return self


new_message: Callable[[tuple[Header, Sequence[Part]]], Message] = partial(tuple.__new__, Message)
"""From a pair. A step uses this, since calling the class runs Python code."""


def field(mapping: object, name: str, kind: type[T], default: T | None = None) -> T:
    """`mapping[name]`, which must be of exactly that type. It is required if it has no default."""
    if not isinstance(mapping, dict):
        raise ProtocolError(f"Expected a map that holds {name!r}, not {type(mapping).__name__}.")
    value = mapping.get(name, default)
    if type(value) is not kind:
        found = type(value).__name__ if name in mapping else "missing"
        raise ProtocolError(f"The field {name!r} must be {kind.__name__}, and is {found}.")
    return value


def encode(header: Header, parts: Sequence[Part] = ()) -> bytes:
    return join(_PREFIX, _pack(header), parts)


def header_start(**fields: object) -> bytes:
    """What follows the first byte of any header that begins with these fields."""
    packed: bytes = _pack(fields)
    return packed[1:]


def error_reply(error: EnvServerError) -> Message:
    text = str(error).encode(errors="replace")
    header: Header = {"error": code_of(error)}
    if isinstance(error, RemoteError | CrashError):
        header["exception"] = builtin_of(error)
    return Message(header, [text])


def mismatch(client: str, server: str) -> str:
    """The words with which a client and a daemon of different releases refuse each other."""
    return (
        f"The client is envserver {client}, and the daemon is {server}. Both must be of one "
        "release. Update the older one's checkout, and run `pip install .` in it (or `pip install "
        "./clients` for the client alone). Then restart an updated daemon with `envserver stop` "
        "and `envserver start`."
    )


def _release_of(version: int) -> str:
    return "0.1.0" if version == 1 else f"a release with protocol version {version}"


def refuse_version(data: bytes) -> bytes:
    """The reply to a request in another version. It is in that version, so that it can be read."""
    version, seq = data[len(_MAGIC)], None
    with suppress(EnvServerError):
        seq = decode(_with_version(data, VERSION)).header.get("seq")
    header, parts = error_reply(ProtocolError(mismatch(_release_of(version), __version__)))
    return _with_version(encode({**header, "seq": seq if type(seq) is int else 0}, parts), version)


def _with_version(data: bytes, version: int) -> bytes:
    return _MAGIC + bytes([version]) + data[len(_MAGIC) + 1 :]


def decode(data: bytes, max_parts: int = limits.PARTS) -> Message:
    if (found := split(data, _PREFIX, limits.HEADER_BYTES, max_parts)) is None:
        raise _refusal(data, max_parts)
    try:
        header = msgpack.unpackb(found[0])
    except (ValueError, TypeError, OverflowError) as error:
        raise ProtocolError(f"The message's header is malformed: {error!r:.200}") from None
    if type(header) is not dict:
        raise ProtocolError("The message's header is not a map.")
    return new_message((header, found[1]))


def _refusal(data: bytes, max_parts: int) -> EnvServerError:
    prefix, header_size, count = START.unpack(data[: START.size].rjust(START.size))
    if not prefix.startswith(_MAGIC):
        return ProtocolError("This is not an envserver message: it does not start with 'ENV'.")
    if prefix != _PREFIX:
        return VersionError(mismatch(__version__, _release_of(prefix[-1])))
    if header_size > limits.HEADER_BYTES:
        return LimitError(f"A header of {header_size} bytes is past {limits.HEADER_BYTES}.")
    if count > max_parts:
        return LimitError(f"A message of {count} parts is past the limit of {max_parts}.")
    return ProtocolError(f"The message has {len(data)} bytes, and describes another number.")


def check_request_size(size: int) -> None:
    if size > limits.REQUEST_BYTES:
        raise LimitError(f"A request of {size} bytes is past the limit of {limits.REQUEST_BYTES}.")


compress: Callable[[Any], bytes] = lz4.block.compress
"""Gives a buffer as its length, in four bytes, and one LZ4 block."""


def decompress(data: Part, limit: int) -> bytes:
    """Undo `compress`, allocating no more than `limit` bytes."""
    size = int.from_bytes(data[:4], "little")
    if size > limit:
        raise LimitError(f"A part would decompress to {size} bytes; the limit is {limit}.")
    if size > 255 * len(data):  # the most that LZ4 can expand
        raise ProtocolError("A compressed part is damaged: it is too short for its size.")
    try:
        unpacked: bytes = lz4.block.decompress(data)
    except (lz4.block.LZ4BlockError, ValueError) as error:
        raise ProtocolError(f"A compressed part is damaged: {error}") from None
    return unpacked
