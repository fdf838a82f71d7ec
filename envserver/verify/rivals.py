"""The two native consoles that follow each ALE."""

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


def make_rivals(
    engine_type: EngineType, console: ConsoleConfig, seed: int, sticky: float
) -> dict[str, Engine]:
    """Two engines of one console each, so that neither can lean on what the other has drawn.

    One is run and looked at a frame at a time. The other is run as a pool runs it, a step at a
    time, so that it is free to skip the pictures that nobody asks for.
    """
    rivals = {
        EVERY_FRAME: engine_type([replace(console, painter=None)], sticky),
        CAPTURING: engine_type([console], sticky),
    }
    for engine in rivals.values():
        engine.seed(0, seed)
    return rivals


def play_frame(engine: Engine, action: int) -> None:
    engine.run(_ONLY, _CODES[action], 1, _NEVER, False)


def play_step(engine: Engine, action: int, capture: bool) -> None:
    """Play as `Reference.step` does."""
    engine.run(_ONLY, _CODES[action], STEP_FRAMES, _ANY_DROP, capture)
