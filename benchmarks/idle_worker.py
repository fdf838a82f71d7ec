"""A worker whose engine emulates nothing, to find the ceiling of transport and client.

It shows a short film of real play, so that the frame stream has its usual work to do.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from envserver.engines import choice
from envserver.engines.base import NO_LIMIT, RAM_SIZE, STATUS_COLUMNS, ConsoleConfig, Ints, LifeStop
from envserver.engines.native import NativeEngine
from envserver.worker import process as worker

_FILM_STEPS = 64
_OPENING_STEPS = 200


class IdleEngine:
    def __init__(self, consoles: Sequence[ConsoleConfig], sticky: float) -> None:
        count = len(consoles)
        film = _film(consoles[0], sticky)
        # There and back, so that the loop has no cut; repeated, so that a slice serves every env.
        loop = np.concatenate([film, film[-2:0:-1]])
        self._period, self._time = len(loop), 0
        self._reel = np.resize(loop, (len(loop) + count, *loop.shape[1:]))
        self.frames = self._reel[:count].copy()
        self.status = np.zeros((count, STATUS_COLUMNS), np.int64)
        self.ram = np.zeros((count, RAM_SIZE), np.uint8)
        self.frame_limits = np.full(count, NO_LIMIT)

    def run(self, indices: Ints, *_: Any) -> list[int]:
        self._time = (self._time + 1) % self._period
        self.frames[:] = self._reel[self._time : self._time + len(self.frames)]
        return []

    def save(self, index: int) -> bytes:
        return b""

    def _nothing(self, *_: Any) -> None:
        """There is no console to act on."""

    seed = new_game = hold = paint = _nothing


def _film(console: ConsoleConfig, sticky: float) -> Any:
    engine = NativeEngine([console], sticky)
    engine.seed(0, 0)
    engine.new_game(0)
    frames = []
    for action in np.random.default_rng(0).integers(
        18, size=(_OPENING_STEPS + _FILM_STEPS, 1), dtype=np.uint8
    ):
        engine.run(np.zeros(1, np.int64), action, 4, LifeStop.NEVER, True)
        frames.append(engine.frames[0].copy())
    return np.stack(frames[_OPENING_STEPS:])


def main() -> None:
    choice.ENGINES["native"] = __name__, IdleEngine.__name__
    worker.main()
