"""ale-py's own emulator, with its own sticky actions, played a step at a time."""

from typing import NamedTuple

import numpy as np

from envserver.engines.alepy.original import Action, ALEInterface, LoggerMode
from envserver.engines.alepy.signed_char import make_interface
from envserver.engines.base import RAM_SIZE, Bytes, ConsoleConfig, PictureSlot

STEP_FRAMES = 4
ACTION_COUNT = 18
PROBE_BITS = 0x19  # flipped in a byte, to see whether the game's status depends on it

_ACTIONS = [Action(code) for code in range(ACTION_COUNT)]


class Status(NamedTuple):
    """The first columns of an engine's status."""

    reward: int
    lives: int
    game_over: int
    frame_number: int
    episode_frame_number: int


class Frame(NamedTuple):
    """What ALE shows at one moment. The arrays are reused by the next step."""

    status: Status
    ram: Bytes
    screen: Bytes


def captured_pictures(played: int, stopped: bool) -> dict[PictureSlot, int]:
    """The slots that a capturing step fills, and the frame of the step that each must hold."""
    if not stopped:
        return {PictureSlot.FIRST: STEP_FRAMES - 2, PictureSlot.SECOND: STEP_FRAMES - 1}
    if played >= STEP_FRAMES - 1:
        return {PictureSlot.PENDING: STEP_FRAMES - 2, PictureSlot.SCREEN: played - 1}
    return {PictureSlot.SCREEN: played - 1}


class Reference:
    """ALE alone. Subclasses compare each move with the native engine, or record it."""

    def __init__(self, console: ConsoleConfig, seed: int, sticky: float) -> None:
        self.console = console
        self.frames = 0
        """Frames played, not counting those inside resets."""
        self.games_ended = 0
        self.ale = _load(console, seed, sticky)
        self._rams = list(np.empty((STEP_FRAMES, RAM_SIZE), np.uint8))
        self._screens = list(np.empty((STEP_FRAMES, *self.ale.getScreenDims()), np.uint8))
        self._painted = np.empty(console.painter.shape if console.painter else 0, np.uint8)
        self.last_frames = [self._observe(0, 0)]
        """The frames of the last step, or the one that loading or a reset left."""
        self.stopped = False
        """Whether the last step lost a life or the game."""

    @property
    def over(self) -> bool:
        return bool(self.ale.game_over())

    def new_game(self) -> None:
        self.ale.reset_game()
        self.last_frames = [self._observe(0, 0)]

    def peek(self, address: int) -> int:
        return int(self.ale.getRAM()[address])

    def poke(self, address: int, value: int) -> None:
        self.ale.setRAM(address, value)

    def step(self, action: int) -> None:
        """Hold an action for four frames, or until a life or the game is lost."""
        last_frames: list[Frame] = []
        lives, stopped = self.ale.lives(), False
        while len(last_frames) < STEP_FRAMES and not stopped:
            last_frames.append(self._observe(len(last_frames), self.ale.act(_ACTIONS[action])))
            status = last_frames[-1].status
            stopped = bool(status.game_over) or status.lives < lives
            lives = status.lives
        self.last_frames, self.stopped = last_frames, stopped
        self.frames += len(last_frames)
        self.games_ended += status.game_over

    def step_status(self) -> Status:
        """The status after the last step as a whole."""
        total = sum(frame.status.reward for frame in self.last_frames)
        return Status(total, *self.last_frames[-1].status[1:])

    def painted(self) -> Bytes:
        """The observation of the last step, which must not have stopped early."""
        if painter := self.console.painter:
            painter.paint(self.last_frames[-2].screen, self.last_frames[-1].screen, self._painted)
        return self._painted

    def status_addresses(self) -> list[int]:
        """The RAM addresses on which the next step's reward, lives or game over depend."""
        probe, start = _load(self.console, 0, 0.0), self.ale.cloneState()

        def outcome(address: int, flip: int) -> tuple[int, int, bool]:
            probe.restoreState(start)
            probe.setRAM(address, int(probe.getRAM()[address]) ^ flip)
            reward = sum(probe.act(Action.NOOP) for _ in range(STEP_FRAMES))
            return reward, probe.lives(), probe.game_over()

        untouched = outcome(0, 0)
        return [address for address in range(RAM_SIZE) if outcome(address, PROBE_BITS) != untouched]

    def _observe(self, index: int, reward: int) -> Frame:
        ale, ram, screen = self.ale, self._rams[index], self._screens[index]
        ale.getRAM(ram)
        ale.getScreen(screen)
        counters = ale.getFrameNumber(), ale.getEpisodeFrameNumber()
        return Frame(Status(reward, ale.lives(), int(ale.game_over()), *counters), ram, screen)


def _load(console: ConsoleConfig, seed: int, sticky: float) -> ALEInterface:
    ALEInterface.setLoggerMode(LoggerMode.Error)
    ale = make_interface(console.game)
    ale.setInt("random_seed", seed)
    ale.setFloat("repeat_action_probability", sticky)
    ale.loadROM(console.rom_path)
    if console.mode is not None:
        ale.setMode(console.mode)
    if console.difficulty is not None:
        ale.setDifficulty(console.difficulty)
    return ale
