"""Python values as msgpack: its own types, and arrays, tuples, large ints and spaces besides.

Any other object travels as a pickle, and only to a side that has agreed to load one.
"""

from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from enum import Enum, IntEnum
from typing import Any

import msgpack
import numpy as np
from gymnasium.spaces import GraphInstance, Space

from envserver_client.protocol import limits, spaces
from envserver_client.protocol.errors import (
    AccessError,
    ArgumentTypeError,
    EnvServerError,
    LimitError,
    ProtocolError,
)
from envserver_client.protocol.messages import Part
from envserver_client.protocol.pickles import dump_for_worker

_MAX_DEPTH = 32
_SMALL_BYTES = 4096
_FEWEST_ITEMS = 1 << 16
_BYTES_AN_ITEM = 16
_MAX_HEX_DIGITS = 3000  # Python refuses to print an int that is much longer
_PLAIN_KINDS = "biufcSUmM"
_FAMILIES: dict[type, type] = {
    Mapping: dict,
    **{each: each for each in (list, tuple, str, bytes, int, float)},
}
_MSGPACKS_OWN = (dict, list, str, bytes, float, bool, type(None), msgpack.ExtType)

Load = Callable[[bytes], Any] | None
"""What turns a pickle into its object, if pickles are accepted."""


class _Ext(IntEnum):
    ARRAY = 1
    SCALAR = 2
    TUPLE = 3
    BIG_INT = 4
    SPACE = 5
    GRAPH = 6
    OBJECT_ARRAY = 7
    PICKLE = 8


def refuse(value: object) -> Any:
    raise ArgumentTypeError(f"A {type(value).__name__} cannot be sent: it is not plain data.")


def pickled(data: bytes) -> Any:
    return msgpack.ExtType(_Ext.PICKLE, data)


def as_pickle(value: object) -> Any:
    return pickled(dump_for_worker(value))


def simplified(item: Any) -> Any:
    """The plain data that an object is a special kind of, or else that same object."""
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, Space):
        with suppress(TypeError):
            return spaces.build(*spaces.describe(item))
    if isinstance(item, np.ndarray):
        return np.asarray(item)
    return next(
        (plain(item) for family, plain in _FAMILIES.items() if isinstance(item, family)), item
    )


def pack(value: object, other: Callable[[object], Any] = refuse, exact: bool = False) -> bytes:
    """Encode a value. `other` gives a stand-in for anything that is not plain data.

    With `exact`, it also gets what is otherwise `simplified`, such as an enum or a named tuple.
    """

    def ext(code: _Ext, content: object) -> Any:
        return msgpack.ExtType(code, pack(content, other, exact))

    def convert(item: Any) -> Any:
        kind = type(item)
        if kind is np.ndarray and item.dtype == object:
            return ext(_Ext.OBJECT_ARRAY, [list(item.shape), list(item.flat)])
        if (kind is np.ndarray or isinstance(item, np.generic)) and item.dtype.kind in _PLAIN_KINDS:
            code = _Ext.ARRAY if kind is np.ndarray else _Ext.SCALAR
            return ext(code, [item.dtype.str, list(item.shape), item.tobytes()])
        if kind is int:
            return ext(_Ext.BIG_INT, hex(item))
        if kind in (tuple, GraphInstance):
            return ext(_Ext.TUPLE if kind is tuple else _Ext.GRAPH, list(item))
        if kind in spaces.STANDARD:
            return ext(_Ext.SPACE, spaces.describe(item))
        if exact or (stand_in := simplified(item)) is item:
            stand_in = other(item)
        return stand_in if type(stand_in) in _MSGPACKS_OWN else convert(stand_in)

    try:
        packed: bytes = msgpack.packb(value, default=convert, strict_types=True)
    except EnvServerError:
        raise
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"This value cannot be sent: {error}") from None
    return packed


def unpack(
    data: Part,
    limit: int = limits.DOCUMENT_BYTES,
    *,
    pickles: Load = None,
    with_spaces: bool = False,
) -> Any:
    """Decode a value.

    `pickles` loads one, or raises; without it they are refused. Spaces
    are refused unless asked for, since a few bytes can describe a huge one.
    """
    if len(data) > limit:
        raise LimitError(f"A document of {len(data)} bytes is past the limit of {limit}.")

    # A byte can stand for a 70-byte object, so the items of a large document are counted too.
    most = left = max(_FEWEST_ITEMS, limit // _BYTES_AN_ITEM)

    def spend(items: int) -> None:
        nonlocal left
        if (left := left - items) < 0:
            raise LimitError(f"A document is past the limit of {most} items.")

    def counted(container: Sized) -> Sized:
        spend(1 + len(container))
        return container

    hook = counted if len(data) > _SMALL_BYTES else None

    def load(content: Part, depth: int) -> Any:
        if depth > _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        if len(content) > _SMALL_BYTES:
            _check_lengths(content)
        return msgpack.unpackb(
            content,
            ext_hook=lambda code, inner: revive(code, inner, depth + 1),
            list_hook=hook,
            object_hook=hook,
            strict_map_key=False,
            max_array_len=min(len(content), most),
            max_map_len=min(len(content), most),
        )

    def revive(code: int, content: bytes, depth: int) -> Any:
        spend(1 + len(content) // (4 * _BYTES_AN_ITEM))  # each level holds a copy
        if code == _Ext.PICKLE:
            if pickles is None:
                raise AccessError("A pickle is not accepted here.")
            return pickles(content)
        if code == _Ext.SPACE and with_spaces:
            return spaces.build(*load(content, depth))
        return _rebuild(code, load(content, depth))

    try:
        return load(data, 0)
    except EnvServerError:
        raise
    except Exception as error:  # msgpack, NumPy and the spaces each have their own kinds
        raise ProtocolError(f"A document is malformed: {error!r:.200}") from None


def _check_lengths(content: Part) -> None:
    """Walk a document and build nothing. msgpack allocates whatever length an array claims."""
    walker = msgpack.Unpacker(max_buffer_size=len(content))
    walker.feed(content)
    walker.skip()


def _rebuild(code: int, content: Any) -> Any:
    match code, content:
        case _Ext.ARRAY | _Ext.SCALAR, [str(dtype), list(shape), bytes(raw)]:
            if dtype[1:2] not in _PLAIN_KINDS or not dtype[2:].split("[")[0].isdigit():
                raise ValueError(f"{dtype!r} is not a plain dtype")
            array = np.frombuffer(raw, dtype).reshape(shape).copy()
            return array if code == _Ext.ARRAY else array[()]
        case _Ext.OBJECT_ARRAY, [list(shape), list(items)]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case _Ext.TUPLE, list(items):
            return tuple(items)
        case _Ext.GRAPH, list(items):
            return GraphInstance(*items)
        case _Ext.BIG_INT, str(digits) if len(digits) <= _MAX_HEX_DIGITS:
            return int(digits, 16)
    raise ValueError(f"extension type {code} is unknown or misshapen")
