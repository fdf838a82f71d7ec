"""ALE's continuous actions: a joystick's radius and angle, and its button."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver.engines.base import Bytes
from envserver_client.catalogue.games import ACTION_NAMES
from envserver_client.table import Ints

# ALE's action code, by [down, centre, up][left, centre, right][not fire, fire].
_STICK = np.array(
    [
        [
            [ACTION_NAMES.index(y + x + fire or "NOOP") for fire in ("", "FIRE")]
            for x in ("LEFT", "", "RIGHT")
        ]
        for y in ("DOWN", "", "UP")
    ],
    np.uint8,
)


def read_stick(actions: Any, threshold: float) -> tuple[Bytes, NDArray[np.float32]]:
    """ALE's nearest action, and the paddle's strength. NumPy rounds them as it does for ale-py."""
    radius, angle, fire = np.asarray(actions, np.float32).T
    x, y = radius * np.cos(angle), radius * np.sin(angle)
    column, row = ((along >= -threshold) + (along > threshold).view(np.uint8) for along in (x, y))
    return _STICK[row, column, (fire > threshold).view(np.uint8)], radius.copy()


class Presses(NamedTuple):
    """A step's order for the core: each env's action, with a strength for its paddle."""

    packed: Ints

    @classmethod
    def of(cls, actions: Any, strengths: Any) -> "Presses":
        halves = np.empty((len(actions), 2), np.int32)
        halves[:, 0], halves.view(np.float32)[:, 1] = actions, strengths
        return cls(halves.view(np.int64)[:, 0])
