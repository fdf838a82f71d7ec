"""A record of the game in progress, from which another emulator can be made exactly the same.

ALE's own state leaves out both frame buffers and parts of the video chip, and they can only be set
by playing. So a tape has the state before the game's reset and every frame's input since, which
rebuild anything, and a recent checkpoint, which rebuilds almost anything far sooner. Checksums of
both buffers, taken just after the checkpoint, tell which case it is.
"""

import re
import struct
import zlib
from dataclasses import dataclass, field
from itertools import pairwise

from envserver.engines.ale import state as ale_state
from envserver.engines.ale.machine import Machine

ACTIONS = 18

# The log has a byte for each frame's action, and these records in between.
_STRENGTH, _PICTURE, _POKE = b"S", b"P", b"W"
_RECORDS = re.compile(rb"[\x00-\x11]+|[SP]....|W[\x00-\x7f].", re.DOTALL)
_FLOAT = struct.Struct("<f")

_CHECKPOINT_FRAMES = 256
_SETTLING_FRAMES = 3  # the first line drawn after a checkpoint may be wrong; these paint over it
_MAX_LOG = 1 << 19  # bytes: five games of the usual frame limit


@dataclass
class Tape:
    """The record itself: plain data."""

    origin: bytes = b""
    """The state before the reset. Empty if there has been none since the ROM was loaded."""
    seed: int = 0
    log: bytearray = field(default_factory=bytearray)
    whole: bool = True
    """False once a very long game's log has lost its beginning."""
    checkpoint: bytes = b""
    checkpoint_at: int = 0
    candidate: bytes = b""
    """The next checkpoint, until its two pictures have been logged."""
    candidate_at: int = 0
    candidate_has_picture: bool = False
    frames_to_mark: int = _CHECKPOINT_FRAMES
    strength: float | None = None

    def is_playable(self) -> bool:
        """Whether the log is made of whole records, and the marks lie between them."""
        cuts = sorted([0, self.checkpoint_at, self.candidate_at, len(self.log)])
        parts = [self.log[start:end] for start, end in pairwise(cuts)]
        return (
            0 <= self.seed < 2**32
            and cuts[0] == 0
            and all(sum(map(len, _RECORDS.findall(part))) == len(part) for part in parts)
        )


class Recorder:
    """Plays a machine, and keeps its tape."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.tape = Tape()

    def play(self, action: int, strength: float) -> int:
        """Play one frame, and return its reward."""
        tape = self.tape
        if not tape.frames_to_mark:
            self._mark()
        tape.frames_to_mark -= 1
        if strength != tape.strength:
            tape.strength = strength
            tape.log += _STRENGTH + _FLOAT.pack(strength)
        tape.log.append(action)
        return self._machine.act(action, strength)

    def poke(self, address: int, value: int) -> None:
        """Write a byte of RAM."""
        self._machine.ale.setRAM(address, value)
        self.tape.log += _POKE + bytes([address, value])

    def rebuild(self, tape: Tape, state: bytes, screen: bytes) -> bool:
        """Bring the machine to the tape's end, which is `state` and `screen`.

        Returns False if that failed, and leaves the machine anywhere.
        """
        self.tape = tape
        try:
            return self._rebuild(tape, state, screen)
        except (ValueError, RuntimeError, SystemError, MemoryError, IndexError, struct.error):
            return False  # the ways in which ALE, or our reading of its states, refuses one

    def _rebuild(self, tape: Tape, state: bytes, screen: bytes) -> bool:
        machine = self._machine
        # Which buffer is in front at the checkpoint is not known: try each, then the whole log.
        for swaps in [1, 2] * bool(tape.checkpoint) + [0] * tape.whole:
            if tape.origin:
                machine.reset_from(tape.origin)
            else:
                machine.reload(tape.seed)
            if swaps:
                machine.resume(tape.checkpoint, swaps)
            replayed = self._replay(bytes(tape.log[tape.checkpoint_at if swaps else 0 :]))
            if (
                replayed
                and machine.clone() == state
                and machine.ale.getScreen().tobytes() == screen
            ):
                return True
        return False

    def _replay(self, log: bytes) -> bool:
        strength = 1.0
        for record in _RECORDS.findall(log):
            kind, body = record[:1], record[1:]
            if kind == _STRENGTH:
                (strength,) = _FLOAT.unpack(body)
            elif kind == _POKE:
                self._machine.ale.setRAM(*body)
            elif kind == _PICTURE:
                if body != self._picture_checksum():
                    return False
            else:
                for action in record:
                    self._machine.act(action, strength)
        return True

    def _picture_checksum(self) -> bytes:
        return zlib.crc32(self._machine.ale.getScreen().data).to_bytes(4, "little")

    def _mark(self) -> None:
        """Take the next step towards a checkpoint: its state, or one of its two pictures."""
        tape = self.tape
        tape.frames_to_mark = 1
        if tape.candidate_has_picture:
            tape.log += _PICTURE + self._picture_checksum()
            self._promote()
            return
        state = self._machine.clone()
        if ale_state.is_mid_frame(state):
            return
        if tape.candidate:
            tape.log += _PICTURE + self._picture_checksum()
            tape.candidate_has_picture = True
        else:
            tape.candidate, tape.candidate_at = state, len(tape.log)
            tape.frames_to_mark = _SETTLING_FRAMES
            tape.strength = None

    def _promote(self) -> None:
        tape = self.tape
        tape.checkpoint, tape.checkpoint_at = tape.candidate, tape.candidate_at
        tape.candidate, tape.candidate_at, tape.candidate_has_picture = b"", 0, False
        tape.frames_to_mark = _CHECKPOINT_FRAMES
        if len(tape.log) > _MAX_LOG or not tape.whole:
            del tape.log[: tape.checkpoint_at]
            tape.checkpoint_at, tape.whole = 0, False
