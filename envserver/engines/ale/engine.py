"""The engine that runs on ale-py. Its methods are specified in `base.Engine`."""

import struct
from collections.abc import Sequence
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from envserver.engines.ale import snapshot as ale_snapshot
from envserver.engines.ale import state as ale_state
from envserver.engines.ale.machine import make_machine
from envserver.engines.ale.sticky import StickyStream
from envserver.engines.ale.tape import ACTIONS, Recorder, Tape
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


class _Deck:
    """One console, and its rows of the engine's arrays."""

    def __init__(
        self,
        console: ConsoleConfig,
        sticky: float,
        spares: dict[int, Bytes],
        status: Ints,
        ram: Bytes,
        frame: Bytes,
    ) -> None:
        self.machine = make_machine(console, sticky)
        self.recorder = Recorder(self.machine)
        self.stream = StickyStream(sticky)
        self.action, self.strength = NOOP, 1.0
        self.status, self.ram, self.frame = status.data, ram, frame
        self.painter = console.painter
        self.height = self.machine.height
        self.pair = [np.zeros((self.height, SCREEN_WIDTH), np.uint8) for _ in range(2)]
        self.spares = spares
        """By height, the picture that a run captures into before it knows whether it stops."""
        spares.setdefault(self.height, self.pair[0].copy())
        self.pending = self.pair[0]
        self.screen: Bytes | None = None
        """The screen, for as long as ALE's own is out of date."""
        self.unloaded = False
        """Seeded without a reload. Only a reset can start from there without one."""
        ale = self.machine.ale
        self._game_over, self._lives = ale.game_over, ale.lives
        self._read_screen, self._read_ram = ale.getScreen, ale.getRAM

    def picture(self, slot: PictureSlot) -> Bytes:
        if slot == PictureSlot.SCREEN:
            return self._read_screen() if self.screen is None else self.screen
        return self.pending if slot == PictureSlot.PENDING else self.pair[slot - PictureSlot.FIRST]

    def seed(self, seed: int) -> None:
        machine = self.machine
        self.recorder.tape = Tape(seed=seed)
        if machine.own_sticky and machine.boot.draws:  # the menus' course depends on the seed
            self.reload()
            self.stream.generator = machine.generator()
            self._begin(self._lives())
        else:
            machine.resume(machine.boot.state, 1)
            self.stream.seed(seed, machine.boot.draws)
            self.screen, self.unloaded = machine.boot_screen(), True
            self._begin(machine.boot.lives)

    def reload(self) -> None:
        self.machine.reload(self.recorder.tape.seed)
        self.screen, self.unloaded = None, False

    def new_game(self) -> None:
        machine = self.machine
        origin = machine.clone()
        if machine.draws_in_reset:
            origin = ale_state.with_generator(origin, self.stream.generator)
        machine.reset_from(origin)
        if machine.draws_in_reset:
            self.stream.generator = machine.generator()
        self.recorder.tape = Tape(origin)
        self.screen, self.unloaded = None, False
        self._begin(self._lives())

    def _begin(self, lives: int) -> None:
        ale = self.machine.ale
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
        if self.unloaded:
            self.reload()
        _, had_lives, over, frame_number, episode_frame, score, _, _ = _STATUS_ROW.unpack(
            self.status
        )
        stream, play, game_over = self.stream, self.recorder.play, self._game_over
        room = 0 if over else max(limit - episode_frame, 0)
        last_but_one = (frames - 1 or 1) if capture else 0
        lives, reward, played, stopped = had_lives, 0, 0, False
        while played < frames and not stopped:
            played += 1
            if stream.used == _BLOCK:
                stream.refill()
            if not stream.sticks[stream.used]:
                self.action, self.strength = action, strength
            stream.used += 1
            if room:
                reward += play(self.action, self.strength)
                over = game_over()
            stopped = over or played >= room
            if life_stop:
                before, lives = lives, self._lives()
                stopped |= lives < before if life_stop == _ANY_DROP else 0 < lives < had_lives
            if played == last_but_one:
                self._read_screen(self.spares[self.height])

        moved = min(played, room)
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
        pair, spares = self.pair, self.spares
        pair[0], spares[self.height] = spares[self.height], pair[0]
        self._read_screen(pair[1])
        if self.painter is not None:
            self.painter.paint(pair[0], pair[1], self.frame)

    def save(self) -> bytes:
        return ale_snapshot.encode(self._snapshot(), self.machine)

    def _snapshot(self) -> ale_snapshot.Snapshot:
        return ale_snapshot.Snapshot(
            machine=self.machine.clone(),
            tape=self.recorder.tape,
            generator=self.stream.generator.astype("<u4").tobytes(),
            action=self.action,
            strength=self.strength,
            status=self.status.tolist(),
            screen=self.picture(PictureSlot.SCREEN).tobytes(),
            pair=[picture.tobytes() for picture in self.pair],
        )

    def load(self, state: bytes) -> None:
        saved, before = ale_snapshot.decode(state, self.machine), self._snapshot()
        if self._become(saved):
            return
        undone = self._become(before)
        raise ValueError(
            f"ale-py cannot restore this state of {self.machine.console.game} exactly"
            + ("" if undone else ", nor go back exactly to the one before: reset this env")
        )

    def _become(self, saved: ale_snapshot.Snapshot) -> bool:
        """Returns whether the emulator is now exactly the saved one."""
        self.screen, self.unloaded = None, False
        if saved.tape.origin or saved.tape.log:
            exact = self.recorder.rebuild(saved.tape, saved.machine, saved.screen)
        else:
            self.seed(saved.tape.seed)
            exact = True
        self.pair = [
            np.frombuffer(picture, np.uint8).reshape(self.height, SCREEN_WIDTH).copy()
            for picture in saved.pair
        ]
        self.stream.generator = np.frombuffer(saved.generator, "<u4").astype(np.uint32)
        self.action, self.strength = saved.action, saved.strength
        _STATUS_ROW.pack_into(self.status, 0, *saved.status)
        self._read_ram(self.ram)
        return exact


class AleEngine:
    """A batch of ale-py emulators, whose sticky actions are decided here so as to be saved."""

    def __init__(self, consoles: Sequence[ConsoleConfig], sticky: float) -> None:
        count = len(consoles)
        painter = consoles[0].painter if consoles else None
        self.status = np.zeros((count, STATUS_COLUMNS), np.int64)
        self.ram = np.zeros((count, RAM_SIZE), np.uint8)
        self.frames = np.zeros((count, *(painter.shape if painter else (0,))), np.uint8)
        self.frame_limits = np.full(count, NO_LIMIT, np.int64)
        sticky = float(np.float32(f"{float(np.float32(sticky)):.6g}"))  # ALE keeps it as text
        spares: dict[int, Bytes] = {}
        self._decks = [
            _Deck(console, sticky, spares, self.status[index], self.ram[index], self.frames[index])
            for index, console in enumerate(consoles)
        ]

    def seed(self, index: int, seed: int) -> None:
        self._decks[index].seed(int(seed))

    def new_game(self, index: int) -> None:
        self._decks[index].new_game()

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
        decks, limits = self._decks, self.frame_limits.tolist()
        pushes = repeat(1.0) if strengths is None else strengths.tolist()
        return [
            index
            for index, action, strength in zip(indices.tolist(), codes, pushes, strict=False)
            if decks[index].run(action, strength, frames, limits[index], life_stop, capture)
        ]

    def hold(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        self._decks[index].pair = [self.picture(index, first), self.picture(index, second)]

    def paint(self, index: int, first: PictureSlot, second: PictureSlot) -> None:
        deck = self._decks[index]
        if deck.painter is not None:
            deck.painter.paint(deck.picture(first), deck.picture(second), deck.frame)

    def picture(self, index: int, slot: PictureSlot) -> Bytes:
        return self._decks[index].picture(slot).copy()

    def poke(self, index: int, address: int, value: int) -> None:
        if not (0 <= address < RAM_SIZE and 0 <= value <= 255):
            raise ValueError(f"a poke needs an address below {RAM_SIZE}, and a byte")
        deck = self._decks[index]
        if deck.unloaded:
            deck.reload()
        deck.recorder.poke(int(address), int(value))
        deck.ram[address] = value

    def save(self, index: int) -> bytes:
        return self._decks[index].save()

    def load(self, index: int, state: bytes) -> None:
        self._decks[index].load(state)
