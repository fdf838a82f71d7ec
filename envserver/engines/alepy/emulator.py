"""One ALE emulator, with repairs for what ALE's own saved states get wrong.

Its actions never stick during play: the engine decides which do, so that it can save that too.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from envserver.engines.alepy.original import ALEInterface, ALEState, LoggerMode
from envserver.engines.alepy.signed_char import make_interface
from envserver.engines.alepy.state import (
    MT_WORDS,
    generator_of,
    is_mid_frame,
    last_game_fields,
    with_generator,
    with_last_game_fields,
    with_program,
    with_ram,
    with_steady_music,
)
from envserver.engines.alepy.sticky import StickyStream
from envserver.engines.base import NOOP, SCREEN_WIDTH, Bytes, ConsoleConfig
from envserver_client.errors import ArgumentError

# 6502 programs, run from RAM, which set the parts of the video chip that a state leaves out.
END_FRAME = bytes.fromhex(
    "852b 8502 852a"  # HMCLR, WSYNC, HMOVE: moves nothing, but lays out every object afresh
    "a902 8500 8502 8502"  # VSYNC on for two lines
    "a900 8500"  # VSYNC off, which ends the frame
)
NEVER_END_FRAME = bytes.fromhex("4c8000")  # a jump to itself

# Resetting these games draws from the sticky stream.
DRAWING_GAMES = frozenset({"adventure", "berzerk", "double_dunk", "video_cube"})
_CLOCK_SEED = 2**32 - 1  # ALE reads this as -1, and takes the time of day instead

_HIGHEST_DRAW = 0x12DD9BB3  # MT19937 tempers this word into 2**32 - 1
UNSTICKING = np.array([_HIGHEST_DRAW] * MT_WORDS + [0], np.uint32)
"""A generator with which no action sticks, for `StickyStream.BLOCK` frames."""


class PowerOnState(NamedTuple):
    """What ALE is like after loading the ROM."""

    state: bytes
    screen: bytes
    lives: int
    draws: int
    """How many words of the sticky stream the loading took."""


@cache
def _shared(power_on: PowerOnState) -> PowerOnState:
    """The first equal copy, so that the emulators of one game hold only one between them."""
    return power_on


class Emulator:
    """An emulator. `act(action, strength)` plays one frame, and returns its reward."""

    def __init__(self, config: ConsoleConfig, sticky: float = 0.0) -> None:
        ALEInterface.setLoggerMode(LoggerMode.Error)
        self.config = config
        self.own_sticky = sticky
        self.draws_in_reset = config.game in DRAWING_GAMES
        self.ale = make_interface(config.game)
        self.ale.setFloat("repeat_action_probability", sticky)
        self.act: Callable[[int, float], int] = self.ale.act
        self.reload(0)
        self.height: int = self.ale.getScreenDims()[0]
        screen = self.ale.getScreen().tobytes()
        self.power_on = _shared(
            PowerOnState(self.clone(), screen, self.ale.lives(), self._count_draws())
        )

    def reload(self, seed: int) -> None:
        """Really load the ROM, which takes as long as a thousand frames."""
        seed = min(seed, _CLOCK_SEED - 1)
        self.ale.setInt("random_seed", seed if seed < 2**31 else seed - 2**32)
        self.ale.loadROM(self.config.rom_path)
        if self.config.mode is not None:
            self.ale.setMode(self.config.mode)
        if self.config.difficulty is not None:
            self.ale.setDifficulty(self.config.difficulty)
        self._after_reset()

    def power_on_screen(self) -> Bytes:
        """The picture that loading the ROM leaves."""
        return np.frombuffer(self.power_on.screen, np.uint8).reshape(-1, SCREEN_WIDTH)

    def clone(self) -> bytes:
        """ALE's saved state, without the sticky generator."""
        return bytes(self.ale.cloneState().serialize())

    def generator(self) -> NDArray[np.uint32]:
        """Where a reset or a reload has left the sticky generator."""
        return generator_of(self.ale.cloneState(include_rng=True).serialize())

    def reset_from(self, state: bytes) -> None:
        """Start a new game exactly as the emulator that gave `state` would have."""
        self._set_phase(is_mid_frame(state))
        self._restore(state)
        self.ale.reset_game()
        self._after_reset()

    def resume(self, state: bytes, swaps: int) -> None:
        """Restore `state`, after swapping the two frame buffers `swaps` times, at least once.

        The buffers keep their contents, so only frames drawn from now on can be trusted.
        """
        self._set_phase(mid_frame=False)
        for _ in range(swaps):
            self._run_program(state, END_FRAME)
        self._set_phase(is_mid_frame(state))
        self._restore(state)

    def _set_phase(self, mid_frame: bool) -> None:
        if is_mid_frame(self.clone()) != mid_frame:
            self._run_program(self.power_on.state, NEVER_END_FRAME if mid_frame else END_FRAME)

    def _run_program(self, state: bytes, program: bytes) -> None:
        self._restore(with_program(state, program))
        self.ale.act(NOOP)

    def _restore(self, state: bytes) -> None:
        self.ale.restoreState(ALEState(state))

    def _after_reset(self) -> None:
        """A hook for subclasses that keep state of their own."""

    def _count_draws(self) -> int:
        if not self.draws_in_reset:
            return 0
        after = self.generator()
        stream = StickyStream(0.0)
        stream.seed(0, 0)
        draws = 0
        while not np.array_equal(stream.generator, after):
            draws += 1
            stream.seed(0, draws)
        return draws


class StickyMenus(Emulator):
    """ALE walks this game's menus with sticky actions, so its own stickiness must be on.

    In play it is given a generator whose draws are all too high to stick.
    """

    _safe_frames: int

    def __init__(self, config: ConsoleConfig, sticky: float) -> None:
        super().__init__(config, sticky)
        self.act = self._act

    def _act(self, action: int, strength: float) -> int:
        if not self._safe_frames:
            self._restore(with_generator(self.clone(), UNSTICKING))
            self._safe_frames = StickyStream.BLOCK
        self._safe_frames -= 1
        return self.ale.act(action, strength)

    def _restore(self, state: bytes) -> None:
        super()._restore(state)
        self._safe_frames = 0

    def _after_reset(self) -> None:
        self._safe_frames = 0


class ChopperCommand(Emulator):
    """The game cannot end until the helicopter has faced right. ALE does not save that it has."""

    _FACING = 0x42
    _started: bool

    def __init__(self, config: ConsoleConfig) -> None:
        super().__init__(config)
        self.act = self._act

    def _act(self, action: int, strength: float) -> int:
        reward = self.ale.act(action, strength)
        self._started = self._started or self._faces_right()
        return reward

    def _faces_right(self) -> bool:
        return bool(self.ale.getRAM()[self._FACING] & 1)

    def clone(self) -> bytes:
        return super().clone() + bytes([self._started])  # ALE ignores what follows a state

    def _restore(self, state: bytes) -> None:
        super()._restore(state)
        self._started = bool(state[-1])

    def _run_program(self, state: bytes, program: bytes) -> None:
        super()._run_program(with_ram(state, self._FACING, state[-1:]), program)

    def _after_reset(self) -> None:
        self._started = self._faces_right()


class MiniatureGolf(Emulator):
    """ALE saves this game's five counters as booleans but loads numbers, so they are kept here."""

    _DISPLAYS = (0x07, 0x08, 0x2F)  # left, right, hole
    _counters: tuple[int, ...]

    def __init__(self, config: ConsoleConfig) -> None:
        super().__init__(config)
        self.act = self._act

    def _act(self, action: int, strength: float) -> int:
        reward = self.ale.act(action, strength)
        self._count()
        return reward

    def _count(self) -> None:
        ram = self.ale.getRAM().tobytes()
        left, right, shown_hole = (ram[at] // 16 * 10 + ram[at] % 16 for at in self._DISPLAYS)
        hole, par, wrapped, strokes, strokes_at_tee = self._counters
        if shown_hole != hole:
            wrapped, strokes_at_tee = 0, strokes
        if right:
            par = right
        else:
            wrapped += strokes if left < strokes else 0
            strokes = left
        self._counters = shown_hole, par, wrapped, strokes, strokes_at_tee

    def clone(self) -> bytes:
        return with_last_game_fields(super().clone(), *self._counters)

    def _restore(self, state: bytes) -> None:
        super()._restore(state)
        self._counters = last_game_fields(state, len(self._counters))

    def _after_reset(self) -> None:
        self._counters = (0,) * 5
        self._count()


class MusicCartridge(Emulator):
    """Pitfall II's DPC chip, whose music phase ALE rounds down at each save."""

    def clone(self) -> bytes:
        return with_steady_music(super().clone())


_SPECIAL: dict[str, Callable[[ConsoleConfig], Emulator]] = {
    "chopper_command": ChopperCommand,
    "miniature_golf": MiniatureGolf,
    "pitfall2": MusicCartridge,
}
_FIRST_MODE_WITH_CUBE_CHOICE = 200


def make_emulator(config: ConsoleConfig, sticky: float) -> Emulator:
    """The emulator for a console whose actions stick with this probability."""
    chooses_cube = (
        config.game == "video_cube" and (config.mode or 0) >= _FIRST_MODE_WITH_CUBE_CHOICE
    )
    if not sticky or not (chooses_cube or config.game == "double_dunk"):
        return _SPECIAL.get(config.game, Emulator)(config)
    if sticky >= 1:
        raise ArgumentError(
            f"{config.game} may never get through its menus when every action sticks: "
            "use a repeat_action_probability below 1"
        )
    return StickyMenus(config, sticky)
