"""A log of the game in progress, from which another emulator can be made exactly the same.

ALE's own state leaves out both frame buffers and parts of the video chip, and those can only be set
by playing. So the log holds the state before the game's reset, and the input of every frame since.
Replaying all of it rebuilds any moment, but slowly. The log therefore also holds a keyframe: a
recent state, from which a short replay nearly always gives the same result. Checksums of both
frame buffers, taken just after the keyframe, show whether it has.
"""

import re
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from envserver.engines.alepy.emulator import Emulator
from envserver.engines.alepy.state import is_mid_frame

ACTIONS = 18

# The log has a byte for each frame's action, and these records in between.
_STRENGTH, _PICTURE, _POKE = b"S", b"P", b"W"
_RECORD = re.compile(rb"[\x00-\x11]+|[SP]....|W[\x00-\x7f].", re.DOTALL)
_FLOAT = struct.Struct("<f")

_KEYFRAME_FRAMES = 256
_SETTLING_FRAMES = 3  # the first line drawn after a keyframe may be wrong; these paint over it
_MAX_LOG = 1 << 19  # bytes: five games of the usual frame limit


@dataclass
class InputLog:
    """The log itself, as plain data."""

    origin: bytes = b""
    """The state before the reset. Empty if there has been none since the ROM was loaded."""
    seed: int = 0
    records: bytearray = field(default_factory=bytearray)
    complete: bool = True
    """False once a very long game's log has lost its beginning."""
    keyframe: bytes = b""
    keyframe_at: int = 0
    """Where in `records` the keyframe was taken."""
    candidate: bytes = b""
    """The next keyframe, until its two pictures have been logged."""
    candidate_at: int = 0
    candidate_has_picture: bool = False
    frames_to_next_stage: int = _KEYFRAME_FRAMES
    """The frames until the next keyframe's state or picture is due."""
    strength: float | None = None
    """The paddle strength that was last logged."""

    def is_playable(self) -> bool:
        """Whether the log is made of whole records, and the keyframes lie between them."""
        cuts = sorted([0, self.keyframe_at, self.candidate_at, len(self.records)])
        parts = [self.records[start:end] for start, end in pairwise(cuts)]
        return (
            0 <= self.seed < 2**32
            and cuts[0] == 0
            and all(sum(map(len, _RECORD.findall(part))) == len(part) for part in parts)
        )


def replay(
    records: bytes, act: Callable[[int, float], object], poke: Callable[[int, int], object]
) -> Iterator[bytes]:
    """Play the records. At each checksum of a picture, yield that."""
    strength = 1.0
    for record in _RECORD.findall(records):
        kind, body = record[:1], record[1:]
        if kind == _STRENGTH:
            (strength,) = _FLOAT.unpack(body)
        elif kind == _POKE:
            poke(*body)
        elif kind == _PICTURE:
            yield body
        else:
            for action in record:
                act(action, strength)


class InputLogger:
    """Plays an emulator, and logs its inputs."""

    def __init__(self, emulator: Emulator) -> None:
        self._emulator = emulator
        self.log = InputLog()

    def play(self, action: int, strength: float) -> int:
        """Play one frame, and return its reward."""
        log = self.log
        if not log.frames_to_next_stage:
            self._advance_keyframe()
        log.frames_to_next_stage -= 1
        if strength != log.strength:
            log.strength = strength
            log.records += _STRENGTH + _FLOAT.pack(strength)
        log.records.append(action)
        return self._emulator.act(action, strength)

    def poke(self, address: int, value: int) -> None:
        """Write a byte of RAM."""
        self._emulator.ale.setRAM(address, value)
        self.log.records += _POKE + bytes([address, value])

    def rebuild(self, log: InputLog, state: bytes, screen: bytes) -> bool:
        """Bring the emulator to the end of the log, which is `state` and `screen`.

        Returns False if that failed, and then leaves the emulator in no particular state.
        """
        self.log = log
        try:
            return self._rebuild(log, state, screen)
        except (ValueError, RuntimeError, SystemError, MemoryError, IndexError, struct.error):
            return False  # the ways in which ALE, or our reading of its states, refuses one

    def _rebuild(self, log: InputLog, state: bytes, screen: bytes) -> bool:
        emulator = self._emulator
        # Which buffer is in front at the keyframe is not known: try each, then the whole log.
        for swaps in [1, 2] * bool(log.keyframe) + [0] * log.complete:
            if log.origin:
                emulator.reset_from(log.origin)
            else:
                emulator.reload(log.seed)
            if swaps:
                emulator.resume(log.keyframe, swaps)
            replayed = self._replay(bytes(log.records[log.keyframe_at if swaps else 0 :]))
            if (
                replayed
                and emulator.clone() == state
                and emulator.ale.getScreen().tobytes() == screen
            ):
                return True
        return False

    def _replay(self, records: bytes) -> bool:
        emulator = self._emulator
        checksums = replay(records, emulator.act, emulator.ale.setRAM)
        return all(checksum == self._picture_checksum() for checksum in checksums)

    def _picture_checksum(self) -> bytes:
        return zlib.crc32(self._emulator.ale.getScreen().data).to_bytes(4, "little")

    def _advance_keyframe(self) -> None:
        """Do the next stage of a new keyframe: save its state, or log one of its two pictures."""
        log = self.log
        log.frames_to_next_stage = 1
        if log.candidate_has_picture:
            log.records += _PICTURE + self._picture_checksum()
            self._promote()
            return
        state = self._emulator.clone()
        if is_mid_frame(state):
            return
        if log.candidate:
            log.records += _PICTURE + self._picture_checksum()
            log.candidate_has_picture = True
        else:
            log.candidate, log.candidate_at = state, len(log.records)
            log.frames_to_next_stage = _SETTLING_FRAMES
            log.strength = None

    def _promote(self) -> None:
        log = self.log
        log.keyframe, log.keyframe_at = log.candidate, log.candidate_at
        log.candidate, log.candidate_at, log.candidate_has_picture = b"", 0, False
        log.frames_to_next_stage = _KEYFRAME_FRAMES
        if len(log.records) > _MAX_LOG or not log.complete:
            del log.records[: log.keyframe_at]
            log.keyframe_at, log.complete = 0, False
