"""The bytes of a checkpoint or a snapshot. docs/formats.md gives the format."""

import hashlib
import struct
from typing import Any, NamedTuple

from envserver_client import limits
from envserver_client.errors import ArgumentTypeError, EnvServerError, SnapshotError
from envserver_client.protocol import values
from envserver_client.protocol.messages import field

VERSION = 3
MAGIC = b"ENVSCKPT"
DIGEST_BYTES = 32
_START = struct.Struct("<8sI")


class DamagedError(SnapshotError):
    """A file that is not whole, as against one that this release cannot read."""


class Content(NamedTuple):
    env_ids: tuple[int, ...]
    states: tuple[bytes, ...]
    settings: dict[str, Any]
    data: Any = None


def pack(saved: Content) -> bytes:
    document: dict[str, Any] = {"settings": saved.settings, "states": list(saved.states)}
    if saved.env_ids != tuple(range(len(saved.states))):
        document["env_ids"] = list(saved.env_ids)
    if saved.data is not None:
        document["data"] = _pack_data(saved.data)
    content = _START.pack(MAGIC, VERSION) + values.pack(document)
    return content + hashlib.sha256(content).digest()


def _pack_data(data: Any) -> bytes:
    try:
        packed = values.pack_exactly(data)
        values.unpack(packed, limits.AUX_BYTES)  # what would not load is refused now
    except EnvServerError as error:
        raise ArgumentTypeError(
            "data can hold only numbers, strings, bytes, arrays, tuples, lists and dicts, in up to "
            f"1 GiB. {error}"
        ) from None
    return packed


def unpack(data: bytes) -> Content:
    content, digest = memoryview(data)[:-DIGEST_BYTES], data[-DIGEST_BYTES:]
    if not data.startswith(MAGIC):
        raise DamagedError("It is not an envserver checkpoint.")
    if len(content) < _START.size or hashlib.sha256(content).digest() != digest:
        raise DamagedError("It is damaged or cut short: its checksum is wrong.")
    if (version := _START.unpack_from(content)[1]) not in _READERS:
        raise SnapshotError(
            f"Its format is version {version}, and this release reads {VERSION}. Upgrade envserver."
        )
    return _READERS[version](content[_START.size :])


def _read_document(document: memoryview) -> Content:
    """The versions differ only in the states that they may hold, and those say what they are."""
    try:
        body = values.unpack(document, _START.size + len(document))
        settings, states = field(body, "settings", dict), field(body, "states", list)
        env_ids = field(body, "env_ids", list, list(range(len(states))))
        packed = field(body, "data", bytes, b"")
        data = values.unpack(packed, limits.AUX_BYTES) if packed else None
    except EnvServerError as error:
        raise DamagedError(f"It is malformed. {error}") from None
    named = all(type(name) is str and _is_plain(value) for name, value in settings.items())
    if not named or not states or not all(type(state) is bytes for state in states):
        raise DamagedError("It is malformed: it needs plain settings, and a state for each env.")
    if len(env_ids) != len(states) or not all(type(env) is int and env >= 0 for env in env_ids):
        raise DamagedError("It is malformed: it needs an env's index for each state.")
    return Content(tuple(env_ids), tuple(states), settings, data)


_READERS = dict.fromkeys((1, 2, 3), _read_document)
"""A reader for every version that has been released. Each gives a checkpoint of today's form."""


def _is_plain(value: object) -> bool:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    return all(item is None or type(item) in (str, int, float, bool) for item in items)
