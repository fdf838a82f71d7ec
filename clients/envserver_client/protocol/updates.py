"""Updates: what a reset, step or restore did to some envs of a shard, and their wire form.

A reply holds one update, or two when a same-step autoreset follows the step.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client import limits
from envserver_client.errors import ArgumentError, EnvServerError, ProtocolError
from envserver_client.frames import deltas
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.stacks import Stacks
from envserver_client.protocol import values
from envserver_client.protocol.messages import Message, Part, compress, decompress
from envserver_client.table import FIELDS, Ints, Rows

DELTA, STACKS = "delta", "stacks"
UPDATE_PARTS = 4
WIRE_INT = np.dtype("<i8")

Pack = Callable[[object], bytes]
"""What encodes the extras."""


class Update(NamedTuple):
    rows: Rows
    table: Ints
    pixels: bytes | Bytes
    """A delta; frames, `(envs, size)`; or whole stacks, `(envs, depth, size)`."""
    extras: dict[str, Any]
    """By name, an array or a list with an entry for each env."""


def pack_rows(rows: Rows) -> bytes:
    return b"" if rows is None else rows.astype("<u4").tobytes()


def unpack_rows(data: Part, count: int) -> Rows:
    if not len(data):
        return None
    if len(data) % 4 or len(data) > 4 * count:
        raise ProtocolError(f"{len(data)} bytes are not a list of up to {count} envs.")
    rows = np.frombuffer(data, "<u4").astype(np.int64)
    if rows[-1] >= count or (rows[1:] <= rows[:-1]).any():
        raise ArgumentError(f"The envs of a request must be in rising order, and below {count}.")
    return None if len(rows) == count else rows


def pack_updates(
    updates: Sequence[Update], pack: Pack = values.pack, small_stacks: bool = False
) -> Message:
    """With `small_stacks`, whole stacks are compressed. A delta always is."""
    encoding = DELTA if isinstance(updates[0].pixels, bytes) else STACKS
    parts = [part for update in updates for part in pack_update(update, pack, small_stacks)]
    marks = {"compressed": True} if small_stacks and encoding == STACKS else {}
    return Message({"encoding": encoding, "updates": len(updates), **marks}, parts)


def pack_update(
    update: Update, pack: Pack = values.pack, small_stacks: bool = False
) -> tuple[bytes, bytes, bytes, bytes]:
    rows, table, pixels, extras = update
    packed = pack(extras) if extras else b""
    if isinstance(pixels, bytes):
        return pack_rows(rows), compress(table), compress(pixels), packed and compress(packed)
    return (
        pack_rows(rows),
        table.tobytes(),
        compress(pixels) if small_stacks else pixels.tobytes(),
        packed,
    )


def unpack_updates(reply: Message, stacks: Stacks, pickles: values.Load = None) -> list[Update]:
    """The updates of a reply, which must fit `stacks`. Their arrays are read-only.

    A delta is checked when it is applied.
    """
    whole = reply.header.get("encoding") == STACKS
    count = reply.field("updates", int)
    if count not in (1, 2) or len(reply.parts) < UPDATE_PARTS * count:
        raise ProtocolError(f"A reply of {len(reply.parts)} parts cannot hold {count} updates.")
    starts = range(0, UPDATE_PARTS * count, UPDATE_PARTS)
    parts = list(reply.parts)
    for at in starts if reply.header.get("compressed") else ():
        parts[at + 2] = decompress(parts[at + 2], stacks.count * stacks.depth * stacks.size)
    return [unpack_update(parts[at : at + UPDATE_PARTS], stacks, whole, pickles) for at in starts]


def unpack_update(
    parts: Sequence[Part], stacks: Stacks, whole: bool, pickles: values.Load = None
) -> Update:
    listed, table, data, packed = parts
    rows = unpack_rows(listed, stacks.count) if listed else None
    envs = stacks.count if rows is None else len(rows)
    pixels: bytes | Bytes
    try:
        if whole:
            pixels = np.frombuffer(data, np.uint8).reshape(envs, stacks.depth, stacks.size)
        else:
            table = decompress(table, 8 * FIELDS * envs)
            pixels = decompress(data, deltas.most_bytes(envs, stacks.size))
            packed = packed and decompress(packed, limits.EXTRAS_BYTES)
        extras = (
            values.unpack(packed, limits.EXTRAS_BYTES, pickles=pickles, with_spaces=True)
            if packed
            else {}
        )
        if packed and any(len(entries) != envs for entries in extras.values()):
            raise ValueError("an extra has the wrong length")
        if len(table) != 8 * FIELDS * envs:
            raise ValueError("its table has the wrong size")
        return Update(rows, np.ndarray((FIELDS, envs), WIRE_INT, table), pixels, extras)
    except EnvServerError:
        raise
    except (ValueError, TypeError, AttributeError) as error:
        raise ProtocolError(f"An update does not fit its {envs} envs: {error}") from None


def states_of(reply: Message) -> list[bytes]:
    """The env states that follow the updates of a reply, if it was asked to keep them."""
    return [bytes(part) for part in reply.parts[UPDATE_PARTS * reply.field("updates", int, 0) :]]


def checksum(table: Ints, stacks: Stacks) -> int:
    """Of all that a client has been told of a shard, to prove that a replay came out the same."""
    return zlib.crc32(stacks.read(None).data, zlib.crc32(table.tobytes()))
