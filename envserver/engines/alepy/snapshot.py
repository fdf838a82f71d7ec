"""The saved form of one console of the ale engine.

It is a tag, a version and a checksum, and then two msgpack maps: the identity of the game, and a
document with the console's fields.
"""

import hashlib
import struct
import zlib
from dataclasses import dataclass
from typing import Any

import ale_py
import msgpack

from envserver.engines.alepy.emulator import Emulator
from envserver.engines.alepy.input_log import ACTIONS, InputLog
from envserver.engines.alepy.state import MT_WORDS
from envserver.engines.base import SCREEN_WIDTH, STATUS_COLUMNS

_TAG = b"envserver ale"
_HEADER = struct.Struct(f"<{len(_TAG)}sHI")

Document = dict[str, Any]

_VERSION = 1

# Each key of the stored document, and the attribute that holds its value. The keys belong to the
# format, so they stay as they are when an attribute is renamed.
_CONSOLE_KEYS = {
    "machine": "ale_state",
    "tape": "input_log",
    "generator": "generator",
    "action": "action",
    "strength": "strength",
    "status": "status",
    "screen": "screen",
    "pair": "held",
}
_INPUT_LOG_KEYS = {
    "origin": "origin",
    "seed": "seed",
    "log": "records",
    "whole": "complete",
    "checkpoint": "keyframe",
    "checkpoint_at": "keyframe_at",
    "candidate": "candidate",
    "candidate_at": "candidate_at",
    "candidate_has_picture": "candidate_has_picture",
    "frames_to_mark": "frames_to_next_stage",
    "strength": "strength",
}


@dataclass
class SavedConsole:
    """All of a console but its painted frame and its frame limit."""

    ale_state: bytes
    input_log: InputLog
    generator: bytes
    action: int
    strength: float
    status: list[int]
    screen: bytes
    held: list[bytes]


def _identity(emulator: Emulator) -> dict[str, object]:
    """What must be the same where a state is loaded."""
    config, power_on = emulator.config, ale_py.ALEState(emulator.power_on.state)
    return {
        "ale-py version": ale_py.__version__,
        "game": config.game,
        "ROM hash": hashlib.sha256(config.rom).hexdigest(),
        "mode": power_on.getCurrentMode(),
        "difficulty": power_on.getDifficulty(),
        "repeat_action_probability": emulator.own_sticky,
    }


def encode(saved: SavedConsole, emulator: Emulator) -> bytes:
    """The bytes of a console that runs on `emulator`."""
    document = {key: getattr(saved, name) for key, name in _CONSOLE_KEYS.items()}
    document["tape"] = {
        key: getattr(saved.input_log, name) for key, name in _INPUT_LOG_KEYS.items()
    }
    body: bytes = msgpack.packb([_identity(emulator), document])
    return _HEADER.pack(_TAG, _VERSION, zlib.crc32(body)) + body


def decode(state: bytes, emulator: Emulator) -> SavedConsole:
    """Raises ValueError if the state is damaged or does not fit."""
    identity, saved = read(state)
    for name, ours in _identity(emulator).items():
        if identity.get(name) != ours:
            raise ValueError(f"the state's {name} is {identity.get(name)}, but here it is {ours}")
    if len(saved.screen) != emulator.height * SCREEN_WIDTH:
        raise ValueError("the state is malformed: its pictures have the wrong size")
    return saved


def read(state: bytes) -> tuple[Document, SavedConsole]:
    """The identity of the game, and its console. Raises ValueError if the state is damaged."""
    if len(state) < _HEADER.size or state[: len(_TAG)] != _TAG:
        raise ValueError("this is not a state saved by the ale engine")
    _, version, checksum = _HEADER.unpack_from(state)
    if version != _VERSION:
        raise ValueError(f"the state has format version {version}; this engine reads {_VERSION}")
    body = state[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise ValueError("the state is damaged or cut short: its checksum does not match")
    try:
        identity, document = msgpack.unpackb(body)
        return {**identity}, _from_document(document)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"the state is malformed: {error!r}") from None


def _from_document(document: Document) -> SavedConsole:
    log = InputLog(**{name: document["tape"][key] for key, name in _INPUT_LOG_KEYS.items()})
    saved = SavedConsole(**{name: document[key] for key, name in _CONSOLE_KEYS.items()})
    saved.input_log = log
    blobs = saved.ale_state, saved.generator, saved.screen, *saved.held
    log_blobs = log.origin, log.records, log.keyframe, log.candidate
    numbers = log.seed, log.keyframe_at, log.candidate_at, log.frames_to_next_stage
    valid = (
        all(type(blob) is bytes for blob in (*blobs, *log_blobs))
        and all(type(n) is int and abs(n) < 2**63 for n in (saved.action, *saved.status, *numbers))
        and type(saved.strength) is float
        and 0 <= saved.action < ACTIONS
        and len(saved.status) == STATUS_COLUMNS
        and [len(picture) for picture in saved.held] == [len(saved.screen)] * 2
        and len(saved.generator) == 4 * (MT_WORDS + 1)
        and int.from_bytes(saved.generator[-4:], "little") <= MT_WORDS
        and log.is_playable()
    )
    if not valid:
        raise ValueError("the state is malformed: a field has the wrong type, size or range")
    log.records = bytearray(log.records)
    return saved
