"""A ROM that an `ALEInterface` has loaded on the native engine. Its methods are the interface's."""

import time
from functools import cache
from typing import Any

import numpy as np

from envserver.ale import arguments as a
from envserver.ale.consoles import Loan
from envserver.ale.screenshot import save_screenshot
from envserver.ale.settings import FROM_CLOCK, Settings
from envserver.ale.state import serialize
from envserver.atari import palettes
from envserver.engines.alepy.original import Action, ALEState
from envserver.engines.base import NOOP, RAM_SIZE, SCREEN_WIDTH, Bytes
from envserver.native import _core
from envserver_client.catalogue.games import ALL_ACTIONS, Game

_AUDIO_SAMPLES = 512
_NO_BUFFER: Any = object()


@cache
def _tables(tv: palettes.Tv) -> dict[str, bytes]:
    """By the method that reads such a screen, what `AleConsole.draw` makes of each index."""
    return {
        "getScreen": bytes(range(256)) + b"\0",
        "getScreenRGB": palettes.colours(tv).tobytes() + b"\0",
        "getScreenGrayscale": palettes.grays(tv).tobytes() + b"\0",
    }


class NativeGame:
    def __init__(self, game: Game, rom: bytes, settings: Settings) -> None:
        self._game, self._tables = game, _tables(game.tv)
        self._loan = loan = Loan(game.rom_id, rom, settings["repeat_action_probability"])
        seed = (
            int(time.time()) if settings["random_seed"] == FROM_CLOCK else settings["random_seed"]
        )
        limits = (settings[k] for k in ("max_num_frames_per_episode", "reward_min", "reward_max"))
        skip = max(settings["frame_skip"], 1)
        self.console = console = _core.AleConsole(
            loan.batch, loan.index, game.md5, seed % 2**32, skip, *limits
        )
        self.reset_game, self.lives = console.reset, console.lives
        self.game_truncated, self.getFrameNumber = console.game_truncated, console.getFrameNumber
        self.getEpisodeFrameNumber = console.getEpisodeFrameNumber

    # Playing

    def act(self, action: Any, paddle_strength: float = 1.0) -> int:
        code = action._value_ if type(action) is Action else a.read_action(action)  # type: ignore[attr-defined]
        if type(paddle_strength) is not float:
            paddle_strength = a.read_float(paddle_strength, "act")
        if code >= len(ALL_ACTIONS):
            a.check_action(code, self.console.has_paddles())
            code = NOOP
        return self.console.act(code, paddle_strength)

    def game_over(self, with_truncation: bool = True) -> bool:
        return self.console.game_over(a.read_flag(with_truncation, "game_over"))

    # What the game offers

    def getLegalActionSet(self) -> list[Action]:
        return list(map(Action, self._game.legal_actions))

    def getMinimalActionSet(self) -> list[Action]:
        return list(map(Action, self._game.actions))

    def getAvailableModes(self) -> list[int]:
        return list(self._game.modes)

    def getAvailableDifficulties(self) -> list[int]:
        return list(self._game.difficulties)

    def setMode(self, mode: Any, /) -> None:
        if (mode := a.read_unsigned(mode, a.UNSIGNED_BITS, "setMode")) not in self._game.modes:
            raise RuntimeError("Invalid game mode requested")
        self.console.set_switches(mode, self.console.switches()[1])

    def setDifficulty(self, difficulty: Any, /) -> None:
        difficulty = a.read_unsigned(difficulty, a.UNSIGNED_BITS, "setDifficulty")
        if difficulty not in self._game.difficulties:
            raise RuntimeError("Invalid difficulty requested")
        self.console.set_switches(self.console.switches()[0], difficulty)

    # The screen, the sound and RAM

    def getScreenDims(self) -> tuple[int, int]:
        return self._game.height, SCREEN_WIDTH

    def getScreen(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreen", buffer, ())

    def getScreenRGB(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreenRGB", buffer, (3,))

    def getScreenGrayscale(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreenGrayscale", buffer, ())

    def _screen(self, method: str, buffer: Any, channels: tuple[int, ...]) -> Any:
        shape, given = (self._game.height, SCREEN_WIDTH, *channels), buffer is not _NO_BUFFER
        out = a.read_buffer(buffer, None, method) if given else np.empty(shape, np.uint8)
        if out.shape != shape:
            raise RuntimeError(f"Invalid shape {out.shape}, expecting shape {shape}")
        self.console.draw(self._tables[method], out)
        return None if given else out

    def saveScreenPNG(self, path: Any, /) -> None:
        save_screenshot(self.getScreenRGB(), a.read_path(path, "saveScreenPNG"))

    def getAudioSize(self) -> int:
        return _AUDIO_SAMPLES

    def getAudio(self, buffer: Any = _NO_BUFFER) -> Any:
        """Without the setting `sound_obs`, ALE gives silence too."""
        return _deliver(np.zeros(_AUDIO_SAMPLES, np.uint8), buffer, "getAudio")

    def getRAMSize(self) -> int:
        return RAM_SIZE

    def getRAM(self, buffer: Any = _NO_BUFFER) -> Any:
        return _deliver(np.frombuffer(self.console.ram(), np.uint8), buffer, "getRAM")

    def setRAM(self, index: Any, value: Any, /) -> None:
        index, value = a.read_unsigned(index, 64, "setRAM"), a.read_unsigned(value, 8, "setRAM")
        if index >= RAM_SIZE:
            raise RuntimeError("setRAM index out of bounds.")
        self.console.poke(index, value)

    # States

    def cloneState(self, include_rng: bool = False) -> ALEState:
        return ALEState(self.console.clone(a.read_flag(include_rng, "cloneState")))

    def cloneSystemState(self) -> ALEState:
        return self.cloneState(True)

    def restoreState(self, state: Any, /) -> None:
        try:
            self.console.restore(serialize(state))
        except ValueError as error:
            raise RuntimeError(f"{self._game.name} is loaded, and this state {error}.") from None

    restoreSystemState = restoreState


def _deliver(array: Bytes, buffer: Any, method: str) -> Bytes | None:
    if buffer is _NO_BUFFER:
        return array
    a.read_buffer(buffer, array.shape, method)[:] = array
    return None
