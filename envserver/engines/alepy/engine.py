"""The engine that runs on ale-py. Its methods are specified in `base.Engine`."""

import struct
from collections.abc import Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from envserver.engines.alepy import snapshot
from envserver.engines.alepy.emulator import make_emulator
from envserver.engines.alepy.input_log import ACTIONS, InputLog, InputLogger
from envserver.engines.alepy.snapshot import SavedConsole
from envserver.engines.alepy.state import with_generator
from envserver.engines.alepy.sticky import StickyStream
from envserver.engines.base import (
    NO_LIMIT,
    NOOP,
    RAM_SIZE,
    SCREEN_WIDTH,
    STATUS_COLUMNS,
    Bytes,
    ConsoleConfig,
    Ints,
    LifeStop,
    PictureSlot,
)

_STATUS_ROW = struct.Struct(f"{STATUS_COLUMNS}q")
_BLOCK = StickyStream.BLOCK
_ANY_DROP = LifeStop.ANY_DROP


class _Console:
    """One console, and its rows of the engine's arrays."""

    def __init__(
        self,
        config: ConsoleConfig,
        sticky: float,
        spares: dict[int, Bytes],
        status: Ints,
        ram: Bytes,
        frame: Bytes,
    ) -> None:
        self.emulator = make_emulator(config, sticky)
        self.logger = InputLogger(self.emulator)
        self.stream = StickyStream(sticky)
        self.action, self.strength = NOOP, 1.0
        self.status, self.ram, self.frame = status.data, ram, frame
        self.painter = config.painter
        self.height = self.emulator.height
        self.held = [np.zeros((self.height, SCREEN_WIDTH), np.uint8) for _ in range(2)]
        self.spares = spares
        """A shared picture of each height. A run captures into it until it is sure not to stop."""
        spares.setdefault(self.height, self.held[0].copy())
        self.pending = self.held[0]
        self.screen: Bytes | None = None
        """The screen to show while ALE's own is out of date, and otherwise None."""
        self.reload_pending = False
        """Whether seeding skipped the slow load of the ROM. Only a reset can do without it."""
        ale = self.emulator.ale
        self._game_over, self._lives = ale.game_over, ale.lives
        self._read_screen, self._read_ram = ale.getScreen, ale.getRAM

    def picture(self, slot: PictureSlot) -> Bytes:
        if slot == PictureSlot.SCREEN:
            return self._read_screen() if self.screen is None else self.screen
        return self.pending if slot == PictureSlot.PENDING else self.held[slot - PictureSlot.FIRST]

    def seed(self, seed: int) -> None:
        emulator = self.emulator
        self.logger.log = InputLog(seed=seed)
        if emulator.own_sticky and emulator.power_on.draws:  # the menus depend on the seed
            self.reload()
            self.stream.generator = emulator.generator()
            self._begin_game(self._lives())
        else:
            emulator.resume(emulator.power_on.state, 1)
            self.stream.seed(seed, emulator.power_on.draws)
            self.screen, self.reload_pending = emulator.power_on_screen(), True
            self._begin_game(emulator.power_on.lives)

    def reload(self) -> None:
        self.emulator.reload(self.logger.log.seed)
        self.screen, self.reload_pending = None, False

    def new_game(self) -> None:
        emulator = self.emulator
        origin = emulator.clone()
        if emulator.draws_in_reset:
            origin = with_generator(origin, self.stream.generator)
        emulator.reset_from(origin)
        if emulator.draws_in_reset:
            self.stream.generator = emulator.generator()
        self.logger.log = InputLog(origin)
        self.screen, self.reload_pending = None, False
        self._begin_game(self._lives())

    def _begin_game(self, lives: int) -> None:
        ale = self.emulator.ale
        self.action, self.strength = NOOP, 1.0
        counters = ale.getFrameNumber(), ale.getEpisodeFrameNumber()
        _STATUS_ROW.pack_into(self.status, 0, 0, lives, ale.game_over(), *counters, 0, 0, 0)
        self._read_ram(self.ram)

    def run(
        self,
        action: int,
        strength: float,
        frames: int,
        limit: int,
        life_stop: LifeStop,
        capture: bool,
    ) -> bool:
        """Returns whether the console stopped or lost a life."""
        if self.reload_pending:
            self.reload()
        _, had_lives, over, frame_number, episode_frame, score, _, _ = _STATUS_ROW.unpack(
            self.status
        )
        stream, play, game_over = self.stream, self.logger.play, self._game_over
        frames_left = 0 if over else max(limit - episode_frame, 0)
        last_but_one = (frames - 1 or 1) if capture else 0
        lives, reward, played, stopped = had_lives, 0, 0, False
        while played < frames and not stopped:
            played += 1
            if stream.used == _BLOCK:
                stream.refill()
            if not stream.sticks[stream.used]:
                self.action, self.strength = action, strength
            stream.used += 1
            if frames_left:
                reward += play(self.action, self.strength)
                over = game_over()
            stopped = over or played >= frames_left
            if life_stop:
                before, lives = lives, self._lives()
                stopped |= lives < before if life_stop == _ANY_DROP else 0 < lives < had_lives
            if played == last_but_one:
                self._read_screen(self.spares[self.height])

        moved = min(played, frames_left)
        if moved:
            self.screen = None
        lives = self._lives()
        frame_number, episode_frame, score = (
            frame_number + moved,
            episode_frame + moved,
            score + reward,
        )
        _STATUS_ROW.pack_into(
            self.status, 0, reward, lives, over, frame_number, episode_frame, score, played, stopped
        )
        self._read_ram(self.ram)
        if capture and not stopped:
            self._hold_captured()
        elif capture and played >= last_but_one:
            self.pending = self.spares[self.height].copy()
        return bool(stopped or lives < had_lives)

    def _hold_captured(self) -> None:
        held, spares = self.held, self.spares
        held[0], spares[self.height] = spares[self.height], held[0]
        self._read_screen(held[1])
        if self.painter is not None:
            self.painter.paint(held[0], held[1], self.frame)

    def save(self) -> bytes:
        return snapshot.encode(self._to_saved(), self.emulator)

    def _to_saved(self) -> SavedConsole:
        return SavedConsole(
            ale_state=self.emulator.clone(),
            input_log=self.logger.log,
            generator=self.stream.generator.astype("<u4").tobytes(),
            action=self.action,
            strength=self.strength,
            status=self.status.tolist(),
            screen=self.picture(PictureSlot.SCREEN).tobytes(),
            held=[picture.tobytes() for picture in self.held],
        )

    def load(self, state: bytes) -> None:
        saved, before = snapshot.decode(state, self.emulator), self._to_saved()
        if self._from_saved(saved):
            return
        undone = self._from_saved(before)
        raise ValueError(
            f"ale-py cannot restore this state of {self.emulator.config.game} exactly"
            + ("" if undone else ", nor go back exactly to the one before: reset this env")
        )

    def _from_saved(self, saved: SavedConsole) -> bool:
        """Returns whether the emulator is now exactly the saved one."""
        self.screen, self.reload_pending = None, False
        if saved.input_log.origin or saved.input_log.records:
            exact = self.logger.rebuild(saved.input_log, saved.ale_state, saved.screen)
        else:
            self.seed(saved.input_log.seed)
            exact = True
        self.held = [
            np.frombuffer(picture, np.uint8).reshape(self.height, SCREEN_WIDTH).copy()
            for picture in saved.held
        ]
        self.stream.generator = np.frombuffer(saved.generator, "<u4").astype(np.uint32)
        self.action, self.strength = saved.action, saved.strength
        _STATUS_ROW.pack_into(self.status, 0, *saved.status)
        self._read_ram(self.ram)
        return exact


class AleEngine:
    """A batch of ale-py emulators. Sticky actions are decided here, so that they can be saved."""

    def __init__(self, consoles: Sequence[ConsoleConfig], sticky: float) -> None:
        count = len(consoles)
        painter = consoles[0].painter if consoles else None
        self.status = np.zeros((count, STATUS_COLUMNS), np.int64)
        self.ram = np.zeros((count, RAM_SIZE), np.uint8)
        self.frames = np.zeros((count, *(painter.shape if painter else (0,))), np.uint8)
        self.frame_limits = np.full(count, NO_LIMIT, np.int64)
        sticky = float(np.float32(f"{float(np.float32(sticky)):.6g}"))  # ALE keeps it as text
        spares: dict[int, Bytes] = {}
        self._consoles = [
            _Console(
                config, sticky, spares, self.status[index], self.ram[index], self.frames[index]
            )
            for index, config in enumerate(consoles)
        ]

    def seed(self, index: int, seed: int) -> None:
        self._consoles[index].seed(int(seed))

    def reseed(self, index: int, seed: int) -> None:
        self._consoles[index].stream.seed(int(seed), 0)

    def new_game(self, index: int) -> None:
        self._consoles[index].new_game()

    def run(
        self,
        indices: Ints,
        actions: Bytes,
        frames: int,
        life_stop: LifeStop,
        capture: bool,
        strengths: NDArray[np.float32] | None = None,
    ) -> list[int]:
        codes = actions.tolist()
        if len(codes) != len(indices) or (strengths is not None and len(strengths) != len(codes)):
            raise ValueError("each console needs one action")
        if codes and not 0 <= min(codes) <= max(codes) < ACTIONS:  # ALE would end the process
            raise ValueError(f"an action must be from 0 to {ACTIONS - 1}")
        if frames < 1:
            raise ValueError("a run needs at least one frame")
        consoles, limits = self._consoles, self.frame_limits.tolist()
        each_strength = repeat(1.0) if strengths is None else strengths.tolist()
        return [
            index
            for index, action, strength in zip(indices.tolist(), codes, each_strength, strict=False)
            if consoles[index].run(action, strength, frames, limits[index], life_stop, capture)
        ]

    def hold(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        self._consoles[index].held = [self.picture(index, first), self.picture(index, second)]

    def paint(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        console = self._consoles[index]
        if console.painter is not None:
            console.painter.paint(console.picture(first), console.picture(second), console.frame)

    def picture(self, index: int, slot: PictureSlot) -> Bytes:
        return self._consoles[index].picture(slot).copy()

    def poke(self, index: int, address: int, value: int) -> None:
        if not (0 <= address < RAM_SIZE and 0 <= value <= 255):
            raise ValueError(f"a poke needs an address below {RAM_SIZE}, and a byte")
        console = self._consoles[index]
        if console.reload_pending:
            console.reload()
        console.logger.poke(int(address), int(value))
        console.ram[address] = value

    def save(self, index: int) -> bytes:
        return self._consoles[index].save()

    def load(self, index: int, state: bytes) -> None:
        self._consoles[index].load(state)
