"""The engine interface: a batch of consoles that behave as ALE does, with no episode rules.

Actions are ALE's own codes, 0 to 17. A picture is a `(height, 160)` uint8 array of ALE's palette
indices. A frame is what a painter makes of two pictures: one layer of an observation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]

SCREEN_WIDTH = 160
RAM_SIZE = 128
NOOP, FIRE = 0, 1
NO_LIMIT = 2**62

# The columns of `Engine.status`.
REWARD = 0  # summed over the console's last `run`; 0 after `new_game`
LIVES = 1
GAME_OVER = 2  # 0 or 1: the game's own signal, never the frame limit
FRAME_NUMBER = 3
EPISODE_FRAME = 4
SCORE = 5  # summed over every `run` since `new_game`
PLAYED = 6  # frames in the console's last `run`, the one that stopped it included
STOPPED = 7  # 0 or 1: whether that `run` met a reason to stop, even on its last frame
STATUS_COLUMNS = 8


class PictureSlot(IntEnum):
    """The pictures of a console."""

    SCREEN = 0
    """What ALE's `getScreen` would give now."""
    FIRST = 1
    """The older of the held pair. Both are all zeros on a new console; `seed` leaves them."""
    SECOND = 2
    """The newer of the held pair."""
    PENDING = 3
    """The last frame but one of a capturing `run` that stopped on that frame or on the next.

    It is defined only from then until the console runs, resets or loads again."""


class LifeStop(IntEnum):
    """Which lost lives stop a `run`."""

    NEVER = 0
    ANY_DROP = 1
    """Fewer lives than on the frame before."""
    DROP_ABOVE_ZERO = 2
    """Fewer lives than when the run began, but some."""


class Painter(Protocol):
    """Turns two pictures into a frame."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of a frame."""

    @property
    def kernel(self) -> object | None:
        """The C painter behind this one, if any. The native engine needs one."""

    def paint(self, first: Bytes, second: Bytes, out: Bytes) -> None:
        """Pool, convert and resize into `out`. A picture paired with itself comes out unpooled."""

    def paint_three(self, a: Bytes, b: Bytes, c: Bytes, out: Bytes) -> None:
        """The same for the maximum of three pictures. The painter's pooling must be `max`."""


@dataclass(frozen=True)
class ConsoleConfig:
    """What one console plays. The caller has checked the game, mode and difficulty."""

    game: str
    """ALE's ROM id, such as `space_invaders`."""
    rom: bytes
    rom_path: str
    mode: int | None
    """None leaves the game's default, as when ALE's `setMode` is never called."""
    difficulty: int | None
    painter: Painter | None
    """The same frame shape on every console of an engine, or None on all: nothing is painted."""


class Engine(Protocol):
    """A batch of consoles. The arrays are the engine's own, and are updated in place."""

    status: Ints
    """`(n, STATUS_COLUMNS)`, read-only to the caller."""
    ram: Bytes
    """`(n, RAM_SIZE)`, read-only to the caller."""
    frames: Bytes
    """`(n, *painter.shape)`, the last frame painted for each console; read-only to the caller."""
    frame_limits: Ints
    """`(n,)`, set by the caller: a `run` stops when EPISODE_FRAME reaches it. NO_LIMIT at first."""

    def __init__(self, consoles: Sequence[ConsoleConfig], sticky: float) -> None:
        """Make the consoles. Each must be given to `seed` or `load` before any other use.

        `sticky` is ALE's `repeat_action_probability`, which it rounds to a 32-bit float.
        """

    def seed(self, index: int, seed: int) -> None:
        """Become what ALE is after `loadROM`, `setMode` and `setDifficulty`.

        `seed` is the unsigned 32-bit seed of the MT19937 that decides sticky actions.
        """

    def reseed(self, index: int, seed: int) -> None:
        """Start the stream of sticky actions anew from this seed, and change nothing else."""

    def new_game(self, index: int) -> None:
        """ALE's `reset_game`."""

    def run(
        self,
        indices: Ints,
        actions: Bytes,
        frames: int,
        life_stop: LifeStop,
        capture: bool,
        strengths: NDArray[np.float32] | None = None,
    ) -> list[int]:
        """Hold `actions[k]` on console `indices[k]` for up to `frames` calls of ALE's `act`.

        A console stops after a frame that leaves the game over, its frame limit reached or a life
        lost by `life_stop`. One that is over or at its limit already spends one `act`, which draws
        from the sticky stream and plays nothing, and stops.

        With `capture`, a console that does not stop holds its last two frames (the same one twice
        if `frames` is 1) and paints them into `self.frames`. One that stops keeps its held pair and
        its painted frame, and offers SCREEN and PENDING instead.

        `strengths` are ALE's paddle strengths for continuous actions.

        Returns the consoles that stopped, or that have fewer lives than before, in the given order.
        """

    def hold(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        """Make these two pictures, as they are before the call, the held pair."""

    def paint(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        """Paint two pictures into `self.frames[index]`."""

    def picture(self, index: int, slot: PictureSlot) -> Bytes:
        """A copy of one picture."""

    def poke(self, index: int, address: int, value: int) -> None:
        """ALE's `setRAM`, except that `self.ram` shows the byte at once."""

    def save(self, index: int) -> bytes:
        """All of a console but its painted frame and its frame limit, portable between machines.

        That is the machine, the game's tally, the sticky stream and action, the status row, the
        screen and the held pair. It is not compressed.
        """

    def load(self, index: int, state: bytes) -> None:
        """Undo to a `save` of the same game, mode and difficulty, from any engine of this kind.

        A state that does not fit raises ValueError, which says why, and changes nothing.
        """
