"""The fixed form of the two commonest messages: a step with discrete actions, and its reply.

They are ordinary messages, which the broker's relay and the journal treat as any other. But their
headers are always packed the same way, with `seq` last and eight bytes wide. So whoever knows the
form makes one with a `struct`, and recognises one by its first bytes.
"""

import hmac
import struct

import msgpack

from envserver_client.protocol.messages import Header, Message, Part, start_of
from envserver_client.protocol.updates import DELTA

REPLY_HEADER: Header = {"encoding": DELTA, "updates": 1}
"""Shared by every reply that arrives in the fixed form, so it has no `seq`."""

_WIDEST = 2**64 - 1
_SEQ_BYTES = 8  # big-endian, as msgpack's numbers are


def _prefix(header: Header, parts: int) -> bytes:
    packed: bytes = msgpack.packb({**header, "seq": _WIDEST})
    return start_of(len(packed), parts) + packed[:-_SEQ_BYTES]


_REPLY_PREFIX = _prefix(REPLY_HEADER, 4)
_REPLY_START = struct.Struct(f"<{len(_REPLY_PREFIX)}s{_SEQ_BYTES}s4I")


class StepForm:
    """The steps that are sent to one worker."""

    def __init__(self, worker: str) -> None:
        self._prefix = _prefix({"op": "step", "worker": worker}, 2)
        self._start = struct.Struct(f"<{len(self._prefix)}s{_SEQ_BYTES}s2I")

    def encode(self, seq: int, rows: Part, actions: Part) -> bytes:
        number = seq.to_bytes(_SEQ_BYTES, "big")
        return self._start.pack(self._prefix, number, len(rows), len(actions)) + rows + actions

    def decode(self, data: bytes) -> tuple[int, bytes, bytes] | None:
        """The `seq`, rows and actions, or None if this is not such a step for this worker."""
        start = self._start.size
        if len(data) < start:
            return None
        prefix, number, rows, actions = self._start.unpack_from(data)
        # The prefix holds the worker's id, which is a secret.
        if not hmac.compare_digest(prefix, self._prefix) or start + rows + actions != len(data):
            return None
        return int.from_bytes(number, "big"), data[start : start + rows], data[start + rows :]


def encode_reply(seq: int, rows: Part, table: Part, delta: Part, extras: Part) -> bytes:
    number = seq.to_bytes(_SEQ_BYTES, "big")
    start = _REPLY_START.pack(_REPLY_PREFIX, number, len(rows), len(table), len(delta), len(extras))
    return b"".join((start, rows, table, delta, extras))


def decode_reply(data: bytes, seq: int) -> Message | None:
    """The reply, or None if this is not the reply to `seq` in the fixed form."""
    start = _REPLY_START.size
    if len(data) < start:
        return None
    prefix, number, rows, table, delta, extras = _REPLY_START.unpack_from(data)
    table += (rows := start + rows)
    delta += table
    if prefix != _REPLY_PREFIX or int.from_bytes(number, "big") != seq:
        return None
    if delta + extras != len(data):
        return None
    parts = data[start:rows], data[rows:table], data[table:delta], data[delta:]
    return Message(REPLY_HEADER, parts)


def decode_plain_reply(data: bytes, seq: int) -> tuple[bytes, bytes] | None:
    """The table and the delta, if `decode_reply` would give a reply that has nothing else."""
    if len(data) >= (start := _REPLY_START.size):
        prefix, number, rows, table, delta, extras = _REPLY_START.unpack_from(data)
        plain = prefix == _REPLY_PREFIX and not rows + extras and start + table + delta == len(data)
        if plain and int.from_bytes(number, "big") == seq:
            return data[start : start + table], data[start + table :]
    return None
