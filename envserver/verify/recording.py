"""ALE's side of a run, kept as its moves and two digests, so that ALE need play it only once.

The digests cover everything that `Comparison` compares, on every frame.
"""

import struct
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import msgpack
from xxhash import xxh3_64

from envserver.engines.base import (
    GAME_OVER,
    PLAYED,
    RAM_SIZE,
    STOPPED,
    ConsoleConfig,
    Engine,
    PictureSlot,
)
from envserver.verify.engines import CAPTURING, EVERY_FRAME, play_frame, play_step
from envserver.verify.reference import (
    ACTION_COUNT,
    STEP_FRAMES,
    Reference,
    Status,
    captured_pictures,
)
from envserver_client.errors import EnvServerError
from envserver_client.system.whole_files import write_whole

# A move is a kind and two bytes: an action and its frames, an address and a value, or zeros.
STEP, POKE, NEW_GAME = range(3)
_MOVE = struct.Struct("3B")
_STATUS = struct.Struct(f"={len(Status._fields)}q")


@dataclass
class Recording:
    scripts: dict[str, bytes]
    """The moves of each method, in the order of play."""
    digests: dict[str, str]
    """One for each of the two native engines."""
    frames: int
    games_ended: int

    def write(self, path: Path) -> None:
        write_whole(path, [msgpack.packb(asdict(self))])

    @classmethod
    def read(cls, path: Path) -> "Recording":
        try:
            recording = cls(**msgpack.unpackb(path.read_bytes()))
            moves = [move for script in recording.scripts.values() for move in moves_of(script)]
            steps = [(action, frames) for kind, action, frames in moves if kind == STEP]
            valid = (
                recording.digests.keys() == {EVERY_FRAME, CAPTURING}
                and sum(frames for _, frames in steps) == recording.frames > 0
                and all(action < ACTION_COUNT and frames <= STEP_FRAMES for action, frames in steps)
                and all(kind <= NEW_GAME and first < RAM_SIZE for kind, first, _ in moves)
            )
        except (ValueError, TypeError, AttributeError, struct.error):
            valid = False
        if not valid:
            raise EnvServerError(f"{path} is not a whole recording: delete it to record it again")
        return recording


def moves_of(script: bytes) -> Iterator[tuple[int, ...]]:
    return _MOVE.iter_unpack(script)


class Recorder(Reference):
    """Notes each move, and digests what the two native consoles must show after it."""

    def __init__(self, console: ConsoleConfig, seed: int, sticky: float) -> None:
        super().__init__(console, seed, sticky)
        self.found_addresses: list[int] = []
        """What `status_addresses` returned, if a method asked."""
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
        last_frames, update = self.last_frames, self._digests[CAPTURING].update
        self._script += _MOVE.pack(STEP, action, len(last_frames))
        self._digest_frames(EVERY_FRAME)
        update(_STATUS.pack(*self.step_status()))
        update(last_frames[-1].ram.data)
        for frame in captured_pictures(len(last_frames), self.stopped).values():
            update(last_frames[frame].screen.data)
        if not self.stopped:
            update(self.painted().data)

    def status_addresses(self) -> list[int]:
        self.found_addresses = super().status_addresses()
        return self.found_addresses

    def begin_method(self, name: str) -> None:
        self._script = self._scripts[name] = bytearray()

    def recording(self) -> Recording:
        digests = {running: digest.hexdigest() for running, digest in self._digests.items()}
        scripts = {name: bytes(script) for name, script in self._scripts.items()}
        return Recording(scripts, digests, self.frames, self.games_ended)

    def _digest_frames(self, *ways: str) -> None:
        for running in ways:
            update = self._digests[running].update
            for status, ram, screen in self.last_frames:
                update(_STATUS.pack(*status))
                update(ram.data)
                update(screen.data)


class Replayer:
    """The two native engines without ALE. It digests what they show, as `Recorder` does."""

    def __init__(self, engines: dict[str, Engine], status_addresses: list[int]) -> None:
        self.frames = self.games_ended = 0
        self._addresses = status_addresses
        self._framewise = _DigestedEngine(engines[EVERY_FRAME])
        self._stepwise = _DigestedEngine(engines[CAPTURING])
        self._both = self._framewise, self._stepwise
        for each in self._both:
            each.add(PictureSlot.SCREEN)

    @property
    def over(self) -> bool:
        return bool(self._stepwise.row[GAME_OVER])

    def new_game(self) -> None:
        for each in self._both:
            each.engine.new_game(0)
            each.add(PictureSlot.SCREEN)

    def peek(self, address: int) -> int:
        return int(self._stepwise.engine.ram[0, address])

    def poke(self, address: int, value: int) -> None:
        for each in self._both:
            each.engine.poke(0, address, value)

    def step(self, action: int) -> None:
        framewise, stepwise = self._both
        play_step(stepwise.engine, action, capture=True)
        played = max(1, stepwise.row[PLAYED])  # so that a run ends even on an engine that is stuck
        stopped = bool(stepwise.row[STOPPED])
        stepwise.add(*captured_pictures(played, stopped))
        if not stopped:
            stepwise.digest.update(stepwise.engine.frames[0].data)
        for _ in range(played):
            play_frame(framewise.engine, action)
            framewise.add(PictureSlot.SCREEN)
        self.frames += played
        self.games_ended += self.over

    def status_addresses(self) -> list[int]:
        return self._addresses

    def digests(self) -> dict[str, str]:
        return {
            EVERY_FRAME: self._framewise.digest.hexdigest(),
            CAPTURING: self._stepwise.digest.hexdigest(),
        }


class _DigestedEngine:
    def __init__(self, engine: Engine) -> None:
        self.engine, self.digest, self.row = engine, xxh3_64(), engine.status[0].data
        self._status, self._ram = self.row[: len(Status._fields)], engine.ram[0].data

    def add(self, *slots: PictureSlot) -> None:
        """Digest the status, the RAM and these pictures."""
        self.digest.update(self._status)
        self.digest.update(self._ram)
        for slot in slots:
            self.digest.update(self.engine.picture(0, slot).data)
