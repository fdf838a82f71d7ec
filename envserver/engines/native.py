"""The engine that runs on the C core. Its methods are specified in `base.Engine`."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import (
    NO_LIMIT,
    RAM_SIZE,
    SCREEN_WIDTH,
    STATUS_COLUMNS,
    Bytes,
    ConsoleConfig,
    Ints,
    LifeStop,
    PictureSlot,
)
from envserver.native import _core


class NativeEngine:
    """A batch of consoles in C. One thread at a time may use it; the long calls release the GIL."""

    def __init__(self, consoles: Sequence[ConsoleConfig], sticky: float, shards: int = 1) -> None:
        """`shards` is for the core's pool, which plays each on a thread."""
        count = len(consoles)
        painter = consoles[0].painter if consoles else None
        self.status = np.zeros((count, STATUS_COLUMNS), np.int64)
        self.ram = np.zeros((count, RAM_SIZE), np.uint8)
        self.frames = np.zeros((count, *(painter.shape if painter else (0,))), np.uint8)
        self.frame_limits = np.full(count, NO_LIMIT, np.int64)
        by_game: dict[tuple[str, bytes], list[_core._ConsoleSpec]] = {}
        for index, console in enumerate(consoles):
            kernel = console.painter.kernel if console.painter else None
            if console.painter and kernel is None:
                raise ValueError("the native engine needs a painter that has a kernel")
            entry = index, console.mode, console.difficulty or 0, kernel
            by_game.setdefault((console.game, console.rom), []).append(entry)
        sticky = float(np.float32(f"{float(np.float32(sticky)):.6g}"))  # ALE keeps it as text
        self.batch = _core.Batch(
            tuple((game, rom, tuple(theirs)) for (game, rom), theirs in by_game.items()),
            math.ceil(sticky * 2**32),
            self.status,
            self.ram,
            self.frames,
            self.frame_limits,
            shards,
        )

    def seed(self, index: int, seed: int) -> None:
        self.batch.seed(index, int(seed))

    def reseed(self, index: int, seed: int) -> None:
        self.batch.reseed(index, int(seed))

    def new_game(self, index: int) -> None:
        self.batch.new_game(index)

    def run(
        self,
        indices: Ints,
        actions: Bytes,
        frames: int,
        life_stop: LifeStop,
        capture: bool,
        strengths: NDArray[np.float32] | None = None,
    ) -> list[int]:
        floats = None if strengths is None else strengths.astype(np.float32).tobytes()
        return self.batch.run(
            indices.tobytes(), actions.tobytes(), frames, life_stop, capture, floats
        )

    def hold(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        self.batch.hold(index, first, second)

    def paint(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        self.batch.paint(index, first, second)

    def picture(self, index: int, slot: PictureSlot) -> Bytes:
        return np.frombuffer(self.batch.picture(index, slot), np.uint8).reshape(-1, SCREEN_WIDTH)

    def poke(self, index: int, address: int, value: int) -> None:
        self.batch.poke(index, address, value)

    def save(self, index: int) -> bytes:
        return self.batch.save(index)

    def load(self, index: int, state: bytes) -> None:
        self.batch.load(index, bytes(state))
