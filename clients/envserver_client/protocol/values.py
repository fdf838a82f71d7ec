"""Python values as msgpack: its own types, and arrays, tuples, large ints and spaces besides.

Those are plain data. Any other object travels as a pickle, to a side that has agreed to load one.
"""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sized
from dataclasses import dataclass, fields
from enum import Enum, IntEnum
from typing import Any

import msgpack
import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec
from gymnasium.spaces import GraphInstance

from envserver_client import limits
from envserver_client.errors import (
    AccessError,
    ArgumentTypeError,
    EnvServerError,
    LimitError,
    ProtocolError,
)
from envserver_client.protocol import spaces
from envserver_client.protocol.messages import Part

_MAX_DEPTH = 32
_SMALL_BYTES = 4096
_FEWEST_ITEMS = 1 << 16
_BYTES_AN_ITEM = 16
_MAX_HEX_DIGITS = 3000  # Python refuses to print an int that is much longer
_PLAIN_KINDS = "biufcSUmM"
_FAMILIES: dict[Any, Any] = {
    Mapping: dict,
    **{each: each for each in (list, tuple, str, bytes, int, float)},
}
_ATOMS = frozenset({str, bytes, int, float, bool, type(None)})
_SCALARS = frozenset(np.dtype(np.dtype(code).str).type for code in "?bhilqBHILQefdgFDGmM")
"""Those that their dtype's string names. `longlong` may share its string with `int64`."""
_SPECS = {"EnvSpec": EnvSpec, "WrapperSpec": WrapperSpec}
_ONLY_IN_REPLIES = {*spaces.STANDARD, *_SPECS.values()}

Dump = Callable[[object], bytes]
"""What turns an object that is not plain data into a pickle, or raises."""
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
    ORDERED_DICT = 9
    COMPLEX = 10
    SEEDED_SPACE = 11
    SPEC = 12


@dataclass(frozen=True, eq=False)
class Pickled:
    """Stands for an object in a value that is yet to be packed."""

    data: bytes


def refuse(value: object) -> bytes:
    raise ArgumentTypeError(f"A {type(value).__name__} cannot be sent: it is not plain data.")


def pack(value: object) -> bytes:
    """Encode a document of our own, in which a named tuple may arrive as a tuple, and so on.

    Whatever holds a user's values needs `pack_exactly`.
    """
    try:
        packed: bytes = msgpack.packb(value, default=_simplified, strict_types=True)
    except EnvServerError:
        raise
    except (ValueError, RecursionError) as error:
        raise ArgumentTypeError(f"This value cannot be sent: {error}") from None
    return packed


def _simplified(item: Any) -> Any:
    if (extension := _extension(item, True)) is not None:
        return msgpack.ExtType(extension[0], pack(extension[1]))
    if isinstance(item, Enum):
        return item.value
    if isinstance(item, np.integer):
        return int(item)
    for family, plain in _FAMILIES.items():
        if isinstance(item, family):
            return _simplified(plain(item)) if plain is tuple else plain(item)
    return refuse(item)


def pack_exactly(value: object, dump: Dump = refuse, with_spaces: bool = False) -> bytes:
    """Encode a value so that it arrives as it is. `dump` gets whatever is not plain data.

    Spaces and specs are plain data only `with_spaces`, as in `unpack`.
    """

    def encode(content: object, depth: int) -> bytes:
        def large_int(item: int) -> Any:
            return extend(item, depth)

        packed: bytes = msgpack.packb(convert(content, depth), default=large_int)
        return packed

    def convert(item: Any, depth: int) -> Any:
        """msgpack's own hook would miss a bytearray or a memoryview, which it packs as bytes."""
        kind = type(item)
        if kind is dict:
            if not item:
                return item
            if _ATOMS.issuperset(map(type, item)):
                return {
                    key: each if type(each) in _ATOMS else convert(each, depth)
                    for key, each in item.items()
                }
            converted = {convert(key, depth): convert(each, depth) for key, each in item.items()}
            if len(converted) != len(item):
                raise ValueError("two keys are packed alike")
            return converted
        if kind is list:
            if _ATOMS.issuperset(map(type, item)):
                return item
            return [convert(each, depth) for each in item]
        return item if kind in _ATOMS else extend(item, depth)

    def extend(item: Any, depth: int) -> Any:
        if (extension := _extension(item, with_spaces)) is None:
            return msgpack.ExtType(_Ext.PICKLE, item.data if type(item) is Pickled else dump(item))
        if depth == _MAX_DEPTH:
            raise ValueError("it is nested too deeply")
        code, content = extension
        if code <= _Ext.SCALAR:
            return msgpack.ExtType(code, msgpack.packb(content))
        return msgpack.ExtType(code, encode(content, depth + 1))

    try:
        return encode(value, 0)
    except EnvServerError:
        raise
    except (ValueError, RecursionError):  # such as a list that holds itself, or a broken string
        return encode(Pickled(dump(value)), 0)


def _extension(item: Any, with_spaces: bool) -> tuple[_Ext, Any] | None:
    """The type and the content that stand for exactly this value, if there are any."""
    kind = type(item)
    if kind is np.ndarray or kind in _SCALARS:
        dtype = item.dtype
        if dtype.kind in _PLAIN_KINDS and dtype.metadata is None:
            code = _Ext.ARRAY if kind is np.ndarray else _Ext.SCALAR
            return code, [dtype.str, list(item.shape), item.tobytes()]
        if dtype.kind == "O":
            return _Ext.OBJECT_ARRAY, [list(item.shape), list(item.flat)]
    elif kind is np.longlong or kind is np.ulonglong:
        return _Ext.SCALAR, [item.dtype.char, int(item)]
    elif kind is np.str_ or kind is np.bytes_:  # an array would drop their trailing zeros
        return _Ext.SCALAR, str.__str__(item) if kind is np.str_ else bytes(memoryview(item))
    elif kind is int and len(digits := hex(item)) <= _MAX_HEX_DIGITS:
        return _Ext.BIG_INT, digits
    elif kind is tuple or kind is GraphInstance:
        return _Ext.TUPLE if kind is tuple else _Ext.GRAPH, list(item)
    elif kind is OrderedDict and not vars(item):
        return _Ext.ORDERED_DICT, dict(item.items())
    elif kind is complex:
        return _Ext.COMPLEX, [item.real, item.imag]
    elif with_spaces and kind in _ONLY_IN_REPLIES:
        if kind not in spaces.STANDARD:
            return _Ext.SPEC, [kind.__name__, vars(item)]
        if (state := spaces.generator_state(item)) is None:
            return _Ext.SPACE, spaces.describe(item)
        return _Ext.SEEDED_SPACE, [spaces.describe(item), state]
    return None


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
        if code == _Ext.SEEDED_SPACE and with_spaces:
            return spaces.build_seeded(*load(content, depth))
        if code == _Ext.SPEC and with_spaces:
            return _build_spec(*load(content, depth))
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


def _build_spec(name: str, described: dict[str, Any]) -> Any:
    """Gymnasium's releases differ in a spec's fields."""
    known = {each.name for each in fields(_SPECS[name]) if each.init}
    return _SPECS[name](**{key: value for key, value in described.items() if key in known})


def _rebuild(code: int, content: Any) -> Any:
    match code, content:
        case _Ext.ARRAY | _Ext.SCALAR, [str(dtype), list(shape), bytes(raw)]:
            if dtype[1:2] not in _PLAIN_KINDS or not dtype[2:].split("[")[0].isdigit():
                raise ValueError(f"{dtype!r} is not a plain dtype")
            array = np.frombuffer(raw, dtype).reshape(shape).copy()
            return array if code == _Ext.ARRAY else array[()]
        case _Ext.SCALAR, str() | bytes():
            return np.str_(content) if isinstance(content, str) else np.bytes_(content)
        case _Ext.SCALAR, ["q" | "Q" as char, int(number)]:
            return np.dtype(char).type(number)
        case _Ext.OBJECT_ARRAY, [list(shape), list(items)]:
            return np.fromiter(items, object, len(items)).reshape(shape)
        case _Ext.TUPLE, list(items):
            return tuple(items)
        case _Ext.GRAPH, list(items):
            return GraphInstance(*items)
        case _Ext.ORDERED_DICT, dict(entries):
            return OrderedDict(entries)
        case _Ext.COMPLEX, [float(real), float(imaginary)]:
            return complex(real, imaginary)
        case _Ext.BIG_INT, str(digits) if len(digits) <= _MAX_HEX_DIGITS:
            return int(digits, 16)
    raise ValueError(f"extension type {code} is unknown or misshapen")
