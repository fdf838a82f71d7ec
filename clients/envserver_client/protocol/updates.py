"""Updates: what a reset, step or restore did to some envs of a shard, and their wire form.

A reply holds one update, or two when a same-step autoreset follows the step. Its first part has
their tables and pixels, and then a part for each has its auxiliary outputs.
"""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from envserver_client import limits
from envserver_client.errors import ArgumentError, ProtocolError
from envserver_client.frames.deltas import Bytes
from envserver_client.frames.stacks import Stacks
from envserver_client.protocol import values
from envserver_client.protocol.messages import Message, Part, decompress
from envserver_client.table import FIELDS, TERMINATED, TRUNCATED, Ints, Rows

DELTA, STACKS = "delta", "stacks"
WIRE_INT = np.dtype("<i8")
_COLUMN_BYTES = FIELDS * WIRE_INT.itemsize

MISFITS = ValueError, TypeError, AttributeError, LookupError


class Update(NamedTuple):
    rows: Rows
    table: Ints
    stacks: Bytes
    """`(envs, depth, size)`"""


Aux = dict[str, Any]
"""Auxiliary outputs, such as infos: by name, an array or a list with an entry for each env."""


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


def pack_stacks(updates: Sequence[Update]) -> bytes:
    return b"".join(each.tobytes() for _, table, stacks in updates for each in (table, stacks))


def unpack_stacks(reply: Message, rows: Rows, stacks: Stacks) -> list[Update]:
    """They are read-only. A misfit raises one of `MISFITS`."""
    data, shape = reply.parts[0], (stacks.depth, stacks.size)
    listed, updates, at = np.arange(stacks.count) if rows is None else rows, [], 0
    if reply.header["compressed"]:
        data = decompress(data, 2 * len(listed) * (_COLUMN_BYTES + stacks.depth * stacks.size))
    for _ in range(count_updates(reply)):
        table = np.ndarray((FIELDS, len(listed)), WIRE_INT, data, at)
        pixels = np.ndarray((len(listed), *shape), np.uint8, data, at + table.nbytes)
        updates.append(Update(listed, table, pixels))
        listed, at = listed[ended_in(table)], at + table.nbytes + pixels.nbytes
    if at != len(data):
        raise ValueError("it has bytes left over")
    return updates


def count_updates(reply: Message) -> int:
    if (count := reply.field("updates", int)) not in (1, 2):
        raise ProtocolError(f"A reply has one update or two, not {count}.")
    return count


def ended_in(table: Ints) -> Ints:
    """The places of the envs whose episodes a step has ended."""
    return np.flatnonzero(table[TERMINATED] | table[TRUNCATED])


def unpack_aux(part: Part, envs: int, pickles: values.Load) -> Aux:
    if not part:
        return {}
    document = decompress(part, limits.AUX_BYTES)
    aux: Aux = values.unpack(document, limits.AUX_BYTES, pickles=pickles, with_spaces=True)
    if any(len(entries) != envs for entries in aux.values()):
        raise ValueError("an auxiliary output has the wrong length")
    return aux


def states_of(reply: Message) -> list[bytes]:
    """The env states that follow the updates of a reply, if it was asked to keep them."""
    updates = reply.field("updates", int, 0)
    return [bytes(part) for part in reply.parts[updates and 1 + updates :]]


def checksum(table: Ints, stacks: Stacks) -> int:
    """Of all that a client has been told of a shard, to prove that a replay came out the same."""
    return zlib.crc32(stacks.read(None).data, zlib.crc32(table.tobytes()))
