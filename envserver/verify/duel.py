"""One ALE and two native consoles, given the same inputs and compared as they go."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from ale_py import Action, ALEInterface, LoggerMode

from envserver.engines import base
from envserver.engines.base import Bytes, Console, Engine, LifeStop, Slot

EngineType = Callable[[Sequence[Console], float], Engine]

STEP_FRAMES = 4
ACTION_COUNT = 18
EVERY_FRAME, CAPTURING = "every frame", "capturing"

_ONLY = np.zeros(1, np.int64)
_CODES = [np.array([code], np.uint8) for code in range(ACTION_COUNT)]
_ALE_ACTIONS = [Action(code) for code in range(ACTION_COUNT)]
_COLUMNS = {
    "reward": base.REWARD,
    "lives": base.LIVES,
    "game over": base.GAME_OVER,
    "frame number": base.FRAME_NUMBER,
    "episode frame number": base.EPISODE_FRAME,
}


class Mismatch(Exception):
    """The native engine gave something other than ALE did."""

    def __init__(self, field: str, running: str, detail: str) -> None:
        super().__init__(field, running, detail)
        self.field, self.running, self.detail = field, running, detail


def play_step(engine: Engine, action: int, capture: bool) -> None:
    """Play one step on an engine's only console, as `Duel.step` does."""
    engine.run(_ONLY, _CODES[action], STEP_FRAMES, LifeStop.ANY_DROP, capture)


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


class Duel:
    """Each method acts on all three consoles, and raises `Mismatch` if they then disagree.

    One native console is run and looked at a frame at a time. The other is run as a pool runs it, a
    step at a time, so that it is free to skip the pictures that nobody asks for. Each has an engine
    to itself, so neither can lean on what the other has drawn.
    """

    def __init__(self, engine_type: EngineType, console: Console, seed: int, sticky: float) -> None:
        self.frames = 0
        """Frames played and compared, not counting those inside resets."""
        self.games_ended = 0
        self.ale = _load_ale(console, seed, sticky)
        self.ram = np.empty(base.RAM_SIZE, np.uint8)
        """ALE's RAM."""
        self._screens = list(np.empty((STEP_FRAMES, *self.ale.getScreenDims()), np.uint8))
        self._painter = console.painter
        self._watched = engine_type([replace(console, painter=None)], sticky)
        self.stepped = engine_type([console], sticky)
        """The capturing engine. It may be taken elsewhere, if `load` then brings it back."""
        self._painted = np.empty_like(self.stepped.frames[0])
        self._engines = {EVERY_FRAME: self._watched, CAPTURING: self.stepped}
        for engine in self._engines.values():
            engine.seed(0, seed)

    @property
    def over(self) -> bool:
        return bool(self.ale.game_over())

    def compare(self) -> None:
        """Compare consoles that have just been loaded or reset."""
        status = self._read_ale(0, self._screens[0])
        for running, engine in self._engines.items():
            self._compare_state(engine, status, running)
            _compare_picture(engine.picture(0, Slot.SCREEN), self._screens[0], "screen", running)

    def new_game(self) -> None:
        for engine in self._engines.values():
            engine.new_game(0)
        self.ale.reset_game()
        self.compare()

    def poke(self, address: int, value: int) -> None:
        self.ale.setRAM(address, value)
        for engine in self._engines.values():
            engine.poke(0, address, value)

    def step(self, action: int) -> None:
        """Hold an action for four frames, or until a life or the game is lost."""
        ale, watched = self.ale, self._watched
        lives, total, played, stopped = ale.lives(), 0, 0, False
        while played < STEP_FRAMES and not stopped:
            screen = self._screens[played]
            status = self._read_ale(ale.act(_ALE_ACTIONS[action]), screen)
            played += 1
            self.frames += 1
            watched.run(_ONLY, _CODES[action], 1, LifeStop.NEVER, False)
            self._compare_state(watched, status, EVERY_FRAME)
            _compare_picture(watched.picture(0, Slot.SCREEN), screen, "screen", EVERY_FRAME)
            reward, lives_now, over = status[:3]
            stopped = bool(over) or lives_now < lives
            lives, total = lives_now, total + reward
        self.games_ended += over
        play_step(self.stepped, action, capture=True)
        self._compare_state(self.stepped, [total, *status[1:]], CAPTURING)
        self._compare_captured(played, stopped)

    def _read_ale(self, reward: int, screen: Bytes) -> list[int]:
        ale = self.ale
        ale.getRAM(self.ram)
        ale.getScreen(screen)
        over = int(ale.game_over())
        return [reward, ale.lives(), over, ale.getFrameNumber(), ale.getEpisodeFrameNumber()]

    def _compare_state(self, engine: Engine, status: list[int], running: str) -> None:
        compare_ram(engine.ram[0], self.ram, running)
        row = engine.status[0].tolist()
        for (field, column), theirs in zip(_COLUMNS.items(), status, strict=True):
            if row[column] != theirs:
                raise Mismatch(field, running, f"native {row[column]}, ALE {theirs}")

    def _compare_captured(self, played: int, stopped: bool) -> None:
        if not stopped:
            offered = {Slot.FIRST: STEP_FRAMES - 2, Slot.SECOND: STEP_FRAMES - 1}
        elif played >= STEP_FRAMES - 1:
            offered = {Slot.PENDING: STEP_FRAMES - 2, Slot.SCREEN: played - 1}
        else:
            offered = {Slot.SCREEN: played - 1}
        for slot, frame in offered.items():
            field = "screen" if slot is Slot.SCREEN else f"{slot.name.lower()} picture"
            _compare_picture(self.stepped.picture(0, slot), self._screens[frame], field, CAPTURING)
        if self._painter is not None and not stopped:
            self._painter.paint(self._screens[-2], self._screens[-1], self._painted)
            _compare_picture(self.stepped.frames[0], self._painted, "painted frame", CAPTURING)


def _load_ale(console: Console, seed: int, sticky: float) -> ALEInterface:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = ALEInterface()
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.loadROM(console.rom_path)
    if console.mode is not None:
        ale.setMode(console.mode)
    if console.difficulty is not None:
        ale.setDifficulty(console.difficulty)
    return ale
