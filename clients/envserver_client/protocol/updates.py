"""Updates: what a reset, step or restore did to some envs of a shard, and their wire form.

A reply holds one update, or two when a same-step autoreset follows the step.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client.protocol import deltas, limits, values
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import ArgumentError, ProtocolError
from envserver_client.protocol.frames import Stacks
from envserver_client.protocol.messages import Message, Part, compress, decompress
from envserver_client.protocol.table import FIELDS, Ints, Rows

DELTA, STACKS = "delta", "stacks"
_PARTS = 4


class Update(NamedTuple):
    rows: Rows
    table: Ints
    pixels: Bytes
    """A flat delta; frames, `(envs, size)`; or whole stacks, `(envs, depth, size)`."""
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


def pack_updates(updates: Sequence[Update]) -> Message:
    whole = updates[0].pixels.ndim == 3
    parts: list[Part] = []
    for rows, table, pixels, extras in updates:
        packed = values.pack(extras, other=repr) if extras else b""
        if whole:
            parts += pack_rows(rows), table.tobytes(), pixels.tobytes(), packed
        else:
            parts += pack_rows(rows), compress(table), compress(pixels), packed and compress(packed)
    return Message({"encoding": STACKS if whole else DELTA, "updates": len(updates)}, parts)


def unpack_updates(reply: Message, stacks: Stacks) -> list[Update]:
    """The updates of a reply, which must fit `stacks`. Their arrays are read-only."""
    whole = reply.header.get("encoding") == STACKS
    count = reply.field("updates", int)
    if count not in (1, 2) or len(reply.parts) < _PARTS * count:
        raise ProtocolError(f"A reply of {len(reply.parts)} parts cannot hold {count} updates.")
    updates = []
    for start in range(0, _PARTS * count, _PARTS):
        listed, table, pixels, packed = reply.parts[start : start + _PARTS]
        rows = unpack_rows(listed, stacks.count)
        envs = stacks.count if rows is None else len(rows)
        if not whole:
            table = decompress(table, 8 * FIELDS * envs)
            pixels = decompress(pixels, deltas.most_bytes(envs, stacks.size))
            packed = decompress(packed, limits.EXTRAS_BYTES) if packed else packed
        extras = values.unpack(packed, limits.EXTRAS_BYTES, with_spaces=True) if packed else {}
        shape = (envs, stacks.depth, stacks.size) if whole else (len(pixels),)
        try:
            if not whole:
                deltas.check(pixels, envs, stacks.size)
            if packed and any(len(entries) != envs for entries in extras.values()):
                raise ValueError("an extra has the wrong length")
            arrays = np.frombuffer(table, "<i8"), np.frombuffer(pixels, np.uint8)
            update = Update(rows, arrays[0].reshape(FIELDS, envs), arrays[1].reshape(shape), extras)
        except (ValueError, TypeError, AttributeError) as error:
            raise ProtocolError(f"An update does not fit its {envs} envs: {error}") from None
        updates.append(update)
    return updates


def states_of(reply: Message) -> list[bytes]:
    """The env states that follow the updates of a reply, if it was asked to keep them."""
    return [bytes(part) for part in reply.parts[_PARTS * reply.field("updates", int, 0) :]]


def checksum(table: Ints, stacks: Stacks) -> int:
    """Of all that a client has been told of a shard, to prove that a replay came out the same."""
    return zlib.crc32(stacks.read(None).data, zlib.crc32(table.tobytes()))
