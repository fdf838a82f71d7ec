"""One ALE and two native consoles, given the same inputs and compared as they go."""

import numpy as np

from envserver.engines.base import (
    GAME_OVER,
    LIVES,
    NOOP,
    RAM_SIZE,
    REWARD,
    Bytes,
    ConsoleConfig,
    PictureSlot,
)
from envserver.verify.engines import (
    CAPTURING,
    EVERY_FRAME,
    EngineType,
    make_engines,
    play_frame,
    play_step,
)
from envserver.verify.reference import PROBE_BITS, Reference, Status, captured_pictures


class Mismatch(Exception):
    """The native engine gave something other than ALE did."""

    def __init__(self, field: str, running: str, detail: str) -> None:
        super().__init__(field, running, detail)
        self.field, self.running, self.detail = field, running, detail


def compare_ram(ours: Bytes, theirs: Bytes, running: str) -> None:
    if ours.tobytes() != theirs.tobytes():
        wrong = np.flatnonzero(ours != theirs)
        first = wrong[0]
        values = f"native 0x{ours[first]:02X}, ALE 0x{theirs[first]:02X}"
        raise Mismatch("RAM", running, f"byte {first}: {values}; {len(wrong)} differ")


def _compare_picture(ours: Bytes, theirs: Bytes, field: str, running: str) -> None:
    if ours.shape != theirs.shape:
        raise Mismatch(field, running, f"shape: native {ours.shape}, ALE {theirs.shape}")
    if ours.tobytes() != theirs.tobytes():
        wrong = np.argwhere(ours != theirs)
        row, column = wrong[0]
        values = f"native {ours[row, column]}, ALE {theirs[row, column]}"
        raise Mismatch(field, running, f"row {row}, column {column}: {values}; {len(wrong)} differ")


class Comparison(Reference):
    """Each method acts on all three consoles, and raises `Mismatch` if they then disagree.

    After a mismatch, `frames` is the number of the frame that differed.
    """

    def __init__(
        self,
        engine_type: EngineType,
        console: ConsoleConfig,
        seed: int,
        sticky: float,
        status_addresses: list[int] | None = None,
    ) -> None:
        super().__init__(console, seed, sticky)
        self._addresses = status_addresses
        self.engines = make_engines(engine_type, console, seed, sticky)
        self.stepwise = self.engines[CAPTURING]
        """A search may play other moves on it, provided that it restores the state afterwards."""

    def compare(self) -> None:
        """Compare consoles that have just been loaded or reset."""
        status, ram, screen = self.last_frames[0]
        for running, engine in self.engines.items():
            self._compare_state(running, status, ram)
            _compare_picture(engine.picture(0, PictureSlot.SCREEN), screen, "screen", running)

    def new_game(self) -> None:
        for engine in self.engines.values():
            engine.new_game(0)
        super().new_game()
        self.compare()

    def poke(self, address: int, value: int) -> None:
        super().poke(address, value)
        for engine in self.engines.values():
            engine.poke(0, address, value)

    def step(self, action: int) -> None:
        super().step(action)
        framewise, last_frames = self.engines[EVERY_FRAME], self.last_frames
        self.frames -= len(last_frames)
        for status, ram, screen in last_frames:
            self.frames += 1
            play_frame(framewise, action)
            self._compare_state(EVERY_FRAME, status, ram)
            _compare_picture(
                framewise.picture(0, PictureSlot.SCREEN), screen, "screen", EVERY_FRAME
            )
        play_step(self.stepwise, action, capture=True)
        self._compare_state(CAPTURING, self.step_status(), last_frames[-1].ram)
        for slot, frame in captured_pictures(len(last_frames), self.stopped).items():
            field = "screen" if slot is PictureSlot.SCREEN else f"{slot.name.lower()} picture"
            _compare_picture(
                self.stepwise.picture(0, slot), last_frames[frame].screen, field, CAPTURING
            )
        if not self.stopped:
            _compare_picture(self.stepwise.frames[0], self.painted(), "painted frame", CAPTURING)

    def status_addresses(self) -> list[int]:
        """Unless they were given, they are found on a native console, which is quicker."""
        if self._addresses is not None:
            return self._addresses
        engine = self.stepwise
        start = engine.save(0)

        def outcome(address: int, flip: int) -> list[int]:
            engine.poke(0, address, int(engine.ram[0, address]) ^ flip)
            play_step(engine, NOOP, capture=False)
            status = [int(engine.status[0, column]) for column in (REWARD, LIVES, GAME_OVER)]
            engine.load(0, start)
            return status

        untouched = outcome(0, 0)
        return [address for address in range(RAM_SIZE) if outcome(address, PROBE_BITS) != untouched]

    def _compare_state(self, running: str, status: Status, ram: Bytes) -> None:
        engine = self.engines[running]
        compare_ram(engine.ram[0], ram, running)
        row = engine.status[0].tolist()
        for name, ours, theirs in zip(Status._fields, row, status, strict=False):
            if ours != theirs:
                raise Mismatch(name.replace("_", " "), running, f"native {ours}, ALE {theirs}")
