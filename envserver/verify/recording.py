"""ALE's side of a trial, kept as a script and its digests, so that ALE need play it only once.

The digests take in all that a duel compares, on every frame.
"""

import os
import struct
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import msgpack
from xxhash import xxh3_64

from envserver.engines.base import PLAYED, RAM_SIZE, STOPPED, ConsoleConfig, Engine, PictureSlot
from envserver.verify.reference import ACTION_COUNT, STEP_FRAMES, Reference, Status, offered
from envserver.verify.rivals import CAPTURING, EVERY_FRAME, play_frame, play_step
from envserver_client.protocol.errors import EnvServerError

# A move is a kind and two bytes: an action and its frames, an address and a value, or zeros.
STEP, POKE, NEW_GAME = range(3)
_MOVE = struct.Struct("3B")
_STATUS = struct.Struct(f"={len(Status._fields)}q")
_REPORT_EVERY = 4000  # frames


@dataclass
class Recording:
    scripts: dict[str, bytes]
    """The moves of each method, in the order of play."""
    digests: dict[str, str]
    """For each way of running a native console."""
    frames: int
    games_ended: int

    def write(self, path: Path) -> None:
        unfinished = path.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(msgpack.packb(asdict(self)))
        unfinished.replace(path)

    @classmethod
    def read(cls, path: Path) -> "Recording":
        try:
            recording = cls(**msgpack.unpackb(path.read_bytes()))
            moves = [move for script in recording.scripts.values() for move in moves_of(script)]
            steps = [(action, frames) for kind, action, frames in moves if kind == STEP]
            whole = (
                recording.digests.keys() == {EVERY_FRAME, CAPTURING}
                and sum(frames for _, frames in steps) == recording.frames > 0
                and all(action < ACTION_COUNT and frames <= STEP_FRAMES for action, frames in steps)
                and all(kind <= NEW_GAME and first < RAM_SIZE for kind, first, _ in moves)
            )
        except (ValueError, TypeError, AttributeError, struct.error):
            whole = False
        if not whole:
            raise EnvServerError(f"{path} is not a whole recording: delete it to record it again")
        return recording


def moves_of(script: bytes) -> Iterator[tuple[int, ...]]:
    return _MOVE.iter_unpack(script)


class Recorder(Reference):
    """Notes each move, and digests what the two native consoles must show after it."""

    def __init__(self, console: ConsoleConfig, seed: int, sticky: float) -> None:
        super().__init__(console, seed, sticky)
        self._script = bytearray()
        self._scripts: dict[str, bytearray] = {}
        self._digests = {EVERY_FRAME: xxh3_64(), CAPTURING: xxh3_64()}
        self._digest_frames(EVERY_FRAME, CAPTURING)

    def new_game(self) -> None:
        super().new_game()
        self._script += _MOVE.pack(NEW_GAME, 0, 0)
        self._digest_frames(EVERY_FRAME, CAPTURING)

    def poke(self, address: int, value: int) -> None:
        super().poke(address, value)
        self._script += _MOVE.pack(POKE, address, value)

    def step(self, action: int) -> None:
        super().step(action)
        shown, update = self.shown, self._digests[CAPTURING].update
        self._script += _MOVE.pack(STEP, action, len(shown))
        self._digest_frames(EVERY_FRAME)
        update(_STATUS.pack(*self.step_status()))
        update(shown[-1].ram.data)
        for frame in offered(len(shown), self.stopped).values():
            update(shown[frame].screen.data)
        if not self.stopped:
            update(self.painted().data)

    def begin_method(self, name: str) -> None:
        self._script = self._scripts[name] = bytearray()

    def recording(self) -> Recording:
        digests = {running: digest.hexdigest() for running, digest in self._digests.items()}
        scripts = {name: bytes(script) for name, script in self._scripts.items()}
        return Recording(scripts, digests, self.frames, self.games_ended)

    def _digest_frames(self, *ways: str) -> None:
        for running in ways:
            update = self._digests[running].update
            for status, ram, screen in self.shown:
                update(_STATUS.pack(*status))
                update(ram.data)
                update(screen.data)


def matches(
    recording: Recording, rivals: dict[str, Engine], progress: Callable[[int], None]
) -> bool:
    """Whether both consoles, freshly seeded, give the recording's digests."""
    script = b"".join(recording.scripts.values())
    found = {
        EVERY_FRAME: _replay(script, rivals[EVERY_FRAME], False, progress),
        CAPTURING: _replay(script, rivals[CAPTURING], True, lambda frames: None),
    }
    return found == recording.digests


def _replay(script: bytes, engine: Engine, capturing: bool, progress: Callable[[int], None]) -> str:
    digest, row = xxh3_64(), engine.status[0].data
    update, status, ram = digest.update, row[: len(Status._fields)], engine.ram[0].data

    def look(*slots: PictureSlot) -> None:
        update(status)
        update(ram)
        for slot in slots:
            update(engine.picture(0, slot).data)

    screen, unreported = PictureSlot.SCREEN, 0
    look(screen)
    for kind, first, second in moves_of(script):
        if kind == NEW_GAME:
            engine.new_game(0)
            look(screen)
        elif kind == POKE:
            engine.poke(0, first, second)
        elif capturing:
            play_step(engine, first, capture=True)
            look(*offered(row[PLAYED], bool(row[STOPPED])))
            if not row[STOPPED]:
                update(engine.frames[0].data)
        else:
            for _ in range(second):
                play_frame(engine, first)
                look(screen)
            unreported += second
            if unreported >= _REPORT_EVERY:
                progress(unreported)
                unreported = 0
    progress(unreported)
    return digest.hexdigest()
