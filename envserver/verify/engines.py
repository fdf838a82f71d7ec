"""The two native engines that are compared with each ALE, and how each is played."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from envserver.engines.base import ConsoleConfig, Engine, LifeStop
from envserver.verify.reference import ACTION_COUNT, STEP_FRAMES

EngineType = Callable[[Sequence[ConsoleConfig], float], Engine]

EVERY_FRAME, CAPTURING = "every frame", "capturing"

_ONLY = np.zeros(1, np.int64)
_CODES = [np.array([code], np.uint8) for code in range(ACTION_COUNT)]
_NEVER, _ANY_DROP = LifeStop.NEVER, LifeStop.ANY_DROP


def make_engines(
    engine_type: EngineType, console: ConsoleConfig, seed: int, sticky: float
) -> dict[str, Engine]:
    """Two engines of one console each, so that they share no cached lines or code.

    One plays a frame at a time and draws every picture. The other plays a step at a time, as in a
    pool, and so skips the pictures that nobody asks for.
    """
    engines = {
        EVERY_FRAME: engine_type([replace(console, painter=None)], sticky),
        CAPTURING: engine_type([console], sticky),
    }
    for engine in engines.values():
        engine.seed(0, seed)
    return engines


def play_frame(engine: Engine, action: int) -> None:
    engine.run(_ONLY, _CODES[action], 1, _NEVER, False)


def play_step(engine: Engine, action: int, capture: bool) -> None:
    """Play as `Reference.step` does."""
    engine.run(_ONLY, _CODES[action], STEP_FRAMES, _ANY_DROP, capture)
