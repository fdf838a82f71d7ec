"""The saved form of one console of the ale engine: a tag, a checksum, then a msgpack map."""

import hashlib
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import ale_py
import msgpack

from envserver.engines.ale.machine import Machine
from envserver.engines.ale.state import MT_WORDS
from envserver.engines.ale.tape import ACTIONS, Tape
from envserver.engines.base import SCREEN_WIDTH, STATUS_COLUMNS

_TAG = b"envserver ale"
_VERSION = 1
_HEADER = struct.Struct(f"<{len(_TAG)}sHI")


@dataclass
class Snapshot:
    """All of a console but its painted frame and its frame limit."""

    machine: bytes
    tape: Tape
    generator: bytes
    action: int
    strength: float
    status: list[int]
    screen: bytes
    pair: list[bytes]


def _identity(machine: Machine) -> dict[str, object]:
    """What must be the same where a snapshot is loaded."""
    console, boot = machine.console, ale_py.ALEState(machine.boot.state)
    return {
        "ale-py version": ale_py.__version__,
        "game": console.game,
        "ROM hash": hashlib.sha256(console.rom).hexdigest(),
        "mode": boot.getCurrentMode(),
        "difficulty": boot.getDifficulty(),
        "repeat_action_probability": machine.own_sticky,
    }


def encode(snapshot: Snapshot, machine: Machine) -> bytes:
    """The bytes of a snapshot of `machine`."""
    body: bytes = msgpack.packb([_identity(machine), snapshot], default=vars)
    return _HEADER.pack(_TAG, _VERSION, zlib.crc32(body)) + body


def decode(state: bytes, machine: Machine) -> Snapshot:
    """Undo `encode`. Raises ValueError unless the snapshot is intact, and fits `machine`."""
    if len(state) < _HEADER.size or state[: len(_TAG)] != _TAG:
        raise ValueError("this is not a state saved by the ale engine")
    _, version, checksum = _HEADER.unpack_from(state)
    if version != _VERSION:
        raise ValueError(f"the state has format version {version}; this engine reads {_VERSION}")
    body = state[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise ValueError("the state is damaged or cut short: its checksum does not match")
    try:
        identity, fields = msgpack.unpackb(body)
        for name, ours in _identity(machine).items():
            if identity[name] != ours:
                raise ValueError(f"the state's {name} is {identity[name]}, but here it is {ours}")
        return _assemble(fields, machine.height * SCREEN_WIDTH)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the state is malformed: {error!r}") from None


def _assemble(fields: dict[str, Any], picture_size: int) -> Snapshot:
    tape = Tape(**fields.pop("tape"))
    saved = Snapshot(tape=tape, **fields)
    blobs = saved.machine, saved.generator, saved.screen, *saved.pair
    tape_blobs = tape.origin, tape.log, tape.checkpoint, tape.candidate
    marks = tape.seed, tape.checkpoint_at, tape.candidate_at, tape.frames_to_mark
    sound = (
        all(type(blob) is bytes for blob in (*blobs, *tape_blobs))
        and all(type(n) is int and abs(n) < 2**63 for n in (saved.action, *saved.status, *marks))
        and type(saved.strength) is float
        and 0 <= saved.action < ACTIONS
        and len(saved.status) == STATUS_COLUMNS
        and [len(picture) for picture in (saved.screen, *saved.pair)] == [picture_size] * 3
        and len(saved.generator) == 4 * (MT_WORDS + 1)
        and int.from_bytes(saved.generator[-4:], "little") <= MT_WORDS
        and tape.is_playable()
    )
    if not sound:
        raise ValueError("the state is malformed: a field has the wrong type, size or range")
    tape.log = bytearray(tape.log)
    return saved
