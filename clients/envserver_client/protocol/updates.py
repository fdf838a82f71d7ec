"""Updates: what a reset, step or restore did to some envs of a shard, and their wire form.

A reply holds one update, or two when a same-step autoreset follows the step.
"""

import zlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client import limits
from envserver_client.errors import ArgumentError, ProtocolError
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.stacks import Stacks
from envserver_client.protocol import values
from envserver_client.protocol.messages import Header, Message, Part, compress, decompress
from envserver_client.table import FIELDS, Ints, Rows

DELTA, STACKS = "delta", "stacks"
UPDATE_PARTS = 2
WIRE_INT = np.dtype("<i8")
_COLUMN_BYTES = FIELDS * WIRE_INT.itemsize

MISFITS = ValueError, TypeError, AttributeError, LookupError

Pack = Callable[[object], bytes]
"""What encodes the auxiliary outputs."""


class Update(NamedTuple):
    rows: Rows
    table: Ints
    pixels: bytes | Bytes
    """A delta, or whole stacks, `(envs, depth, size)`."""
    aux: dict[str, Any]
    """The auxiliary outputs, such as infos: by name, an array or a list with an entry an env."""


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
) -> tuple[Header, list[Part]]:
    """With `small_stacks`, whole stacks are compressed. A delta always is."""
    header: Header = {"encoding": DELTA, "updates": len(updates)}
    parts: list[Part] = []
    for _, table, pixels, aux in updates:
        packed = pack(aux) if aux else b""
        if isinstance(pixels, bytes):
            parts += compress(table.tobytes() + pixels), packed and compress(packed)
            continue
        header["encoding"], header["compressed"] = STACKS, small_stacks
        results = b"".join((table.tobytes(), pixels.reshape(-1).data))
        parts += (
            (compress(results), packed and compress(packed)) if small_stacks else (results, packed)
        )
    return header, parts


def unpack_update(
    reply: Message, turn: int, envs: int, stacks: Stacks, pickles: values.Load
) -> tuple[Ints, memoryview | Bytes, dict[str, Any] | None]:
    """The table, the delta or the stacks, and the `aux` of the first or second update.

    They are read-only. A misfit raises one of `MISFITS`. A delta is checked when it is applied.
    """
    header, parts = reply
    results, packed = parts[UPDATE_PARTS * turn], parts[UPDATE_PARTS * turn + 1]
    whole = header["encoding"] == STACKS
    if not whole or header["compressed"]:
        results = decompress(results, envs * (_COLUMN_BYTES + stacks.most_bytes))
        packed = packed and decompress(packed, limits.AUX_BYTES)
    table = np.ndarray((FIELDS, envs), WIRE_INT, results)
    pixels, aux = memoryview(results)[_COLUMN_BYTES * envs :], None
    if packed:
        aux = values.unpack(packed, limits.AUX_BYTES, pickles=pickles, with_spaces=True)
        if any(len(entries) != envs for entries in aux.values()):
            raise ValueError("an auxiliary output has the wrong length")
    if whole:
        return (
            table,
            np.frombuffer(pixels, np.uint8).reshape(envs, stacks.depth, stacks.size),
            aux,
        )
    return table, pixels, aux


def states_of(reply: Message) -> list[bytes]:
    """The env states that follow the updates of a reply, if it was asked to keep them."""
    return [bytes(part) for part in reply.parts[UPDATE_PARTS * reply.field("updates", int, 0) :]]


def checksum(table: Ints, stacks: Stacks) -> int:
    """Of all that a client has been told of a shard, to prove that a replay came out the same."""
    return zlib.crc32(stacks.read(None).data, zlib.crc32(table.tobytes()))
