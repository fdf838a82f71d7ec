"""ale-py's `ALEInterface`, on the native engine wherever that gives the same results."""

import time
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from envserver import native
from envserver.ale import arguments as a
from envserver.ale import settings as s
from envserver.ale.roms import read_rom
from envserver.ale.screenshot import save_screenshot
from envserver.ale.state import as_native
from envserver.engines.alepy.original import Action
from envserver.engines.alepy.original import ALEInterface as Original
from envserver.engines.alepy.original import ALEState as OriginalState
from envserver.engines.base import NOOP, RAM_SIZE, SCREEN_WIDTH, Bytes
from envserver.engines.choice import why_not_native
from envserver_client.catalogue.games import ALL_ACTIONS, Game

if TYPE_CHECKING or native.AVAILABLE:
    from envserver.ale.native_game import NativeGame

_AUDIO_SAMPLES = 512
_RESET_SWITCH = 40  # `act` plays it as NOOP
_UNSIGNED_BITS = 32
_NO_BUFFER: Any = object()
_LOSSY_STATES = "miniature_golf"


class ALEInterface(Original):
    """The settings are always the base class's. So is the game, when `_native` is None."""

    def __init__(self) -> None:
        super().__init__()
        self._native: NativeGame | None = None
        self._path = ""
        self._game: Game | None = None
        self._paddles = False
        self._repeats: s.Settings | None = None
        """After a handover ale-py plays one frame at a time, and `act` obeys these."""
        self._warned = False

    # Choosing the emulator

    def loadROM(self, rom: Any, /) -> None:
        path = a.read_path(rom, "loadROM") or self._path
        image, game = read_rom(path)
        settings = {**s.read_settings(self), **s.SET_BY_GAME.get(game.rom_id if game else "", {})}
        if game is None:
            reason: str | None = f"the native engine does not know the ROM {path!r}"
        else:
            reason = why_not_native() or s.why_not_obeyed(settings, game.rom_id)
        if game is None or reason:
            self._warn(str(reason))
            super().loadROM(path)
            self._native, self._paddles = None, False
        else:
            settings["frame_skip"] = max(settings["frame_skip"], 1)
            if settings["random_seed"] == s.FROM_CLOCK:
                settings["random_seed"] = int(time.time()) % 2**31
            self._native = NativeGame(game, image, settings)
            self._paddles = self._native.console.has_paddles()
            s.write_settings(self, {**s.SET_BY_GAME.get(game.rom_id, {}), "rom_file": path})
        self._path, self._game, self._repeats = path, game, None

    def _warn(self, reason: str) -> None:
        if not self._warned:
            message = f"envserver runs this game on ale-py, at ale-py's speed, because {reason}."
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            self._warned = True

    def _hand_over(self, reason: str) -> None:
        """Go on with ale-py, from this very frame until the next `loadROM`."""
        if (game := self._native) is not None:
            self._warn(reason)
            game.hand_over(self)
            self._native, self._repeats = None, game.settings

    def _original(self) -> Any:
        if not self._path:
            raise RuntimeError("ROM not set")
        return super()

    def _console(self) -> Any:
        return self._original() if self._native is None else self._native.console

    # Playing

    def act(self, action: Any, paddle_strength: float = 1.0) -> int:
        is_enum = type(action) is Action
        code = action._value_ if is_enum else self._read_action(action)
        if type(paddle_strength) is not float or paddle_strength != 1.0:
            paddle_strength = a.read_float(paddle_strength, "act")
            if self._paddles and paddle_strength != 1.0:
                self._hand_over("the native engine has no paddle strength")
        if (game := self._native) is not None:
            if (reward := game.console.act(code)) is not None:
                return reward
            self._hand_over("this frame shows a part of the video chip that ALE does not restore")
        act, repeats = self._original().act, self._repeats
        if repeats is None:
            return int(act(code, paddle_strength))
        total = sum(act(code, paddle_strength) for _ in range(repeats["frame_skip"]))
        return int(min(max(total, repeats["reward_min"]), repeats["reward_max"]))

    def _read_action(self, action: Any) -> int:
        code = a.read_unsigned(action, _UNSIGNED_BITS, "act")
        if code < len(ALL_ACTIONS):
            return code
        if code == _RESET_SWITCH or self._paddles:
            return NOOP
        raise RuntimeError(f"The action {code} is not one of ALE's, which are 0 to 17.")

    def reset_game(self) -> None:
        if self._native is None:
            self._original().reset_game()
        else:
            self._native.reset()

    def game_over(self, with_truncation: bool = True) -> bool:
        over: bool = self._console().game_over(a.read_flag(with_truncation, "game_over"))
        return over

    def game_truncated(self) -> Any:
        return self._console().game_truncated()

    def lives(self) -> Any:
        return self._console().lives()

    def getFrameNumber(self) -> Any:
        return self._console().getFrameNumber()

    def getEpisodeFrameNumber(self) -> Any:
        return self._console().getEpisodeFrameNumber()

    # What the game offers

    def getLegalActionSet(self) -> Any:
        if self._native is None:
            return self._original().getLegalActionSet()
        return list(map(Action, self._native.game.legal_actions))

    def getMinimalActionSet(self) -> Any:
        if self._native is None:
            return self._original().getMinimalActionSet()
        return list(map(Action, self._native.game.actions))

    def getAvailableModes(self) -> Any:
        if self._native is None:
            return self._original().getAvailableModes()
        return list(self._native.game.modes)

    def getAvailableDifficulties(self) -> Any:
        if self._native is None:
            return self._original().getAvailableDifficulties()
        return list(self._native.game.difficulties)

    def setMode(self, mode: Any, /) -> None:
        if (
            mode := a.read_unsigned(mode, _UNSIGNED_BITS, "setMode")
        ) not in self.getAvailableModes():
            raise RuntimeError("Invalid game mode requested")
        self._set_switch("setMode", mode, None)

    def setDifficulty(self, difficulty: Any, /) -> None:
        difficulty = a.read_unsigned(difficulty, _UNSIGNED_BITS, "setDifficulty")
        if difficulty not in self.getAvailableDifficulties():
            raise RuntimeError("Invalid difficulty requested")
        self._set_switch("setDifficulty", None, difficulty)

    def _set_switch(self, method: str, mode: int | None, difficulty: int | None) -> None:
        value = difficulty if mode is None else mode
        if (game := self._native) is None:
            getattr(self._original(), method)(value)
        else:
            game.set_switches(mode, difficulty)
            game.note(method, value)

    # The screen, the sound and RAM

    def getScreenDims(self) -> Any:
        if self._native is None:
            return self._original().getScreenDims()
        return self._native.game.height, SCREEN_WIDTH

    def getScreen(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreen", buffer, ())

    def getScreenRGB(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreenRGB", buffer, (3,))

    def getScreenGrayscale(self, buffer: Any = _NO_BUFFER) -> Any:
        return self._screen("getScreenGrayscale", buffer, ())

    def _screen(self, method: str, buffer: Any, channels: tuple[int, ...]) -> Any:
        if (game := self._native) is None:
            return self._from_original(method, buffer)
        shape = game.game.height, SCREEN_WIDTH, *channels
        out = (
            np.empty(shape, np.uint8)
            if buffer is _NO_BUFFER
            else a.read_buffer(buffer, None, method)
        )
        if out.shape != shape:
            raise RuntimeError(f"Invalid shape {out.shape}, expecting shape {shape}")
        game.console.draw(game.tables[method], out)
        return out if buffer is _NO_BUFFER else None

    def saveScreenPNG(self, path: Any, /) -> None:
        if self._native is None:
            self._original().saveScreenPNG(path)
        else:
            save_screenshot(self.getScreenRGB(), a.read_path(path, "saveScreenPNG"))

    def getAudioSize(self) -> int:
        return len(self.getAudio())

    def getAudio(self, buffer: Any = _NO_BUFFER) -> Any:
        """Without the setting `sound_obs`, ALE gives silence too."""
        if self._native is None:
            return self._from_original("getAudio", buffer)
        return _deliver(np.zeros(_AUDIO_SAMPLES, np.uint8), buffer, "getAudio")

    def getRAMSize(self) -> int:
        return len(self.getRAM())

    def getRAM(self, buffer: Any = _NO_BUFFER) -> Any:
        if self._native is None:
            return self._from_original("getRAM", buffer)
        return _deliver(np.frombuffer(self._native.console.ram(), np.uint8), buffer, "getRAM")

    def _from_original(self, method: str, buffer: Any) -> Any:
        read = getattr(self._original(), method)
        return read() if buffer is _NO_BUFFER else read(buffer)

    def setRAM(self, index: Any, value: Any, /) -> None:
        if self._native is None:
            self._original().setRAM(index, value)
            return
        index, value = a.read_unsigned(index, 64, "setRAM"), a.read_unsigned(value, 8, "setRAM")
        if index >= RAM_SIZE:
            raise RuntimeError("setRAM index out of bounds.")
        self._native.console.poke(index, value)
        self._native.note("setRAM", index, value)

    # States

    def cloneState(self, include_rng: bool = False) -> Any:
        include_rng = a.read_flag(include_rng, "cloneState")
        if self._game is not None and self._game.rom_id == _LOSSY_STATES:
            self._hand_over("ALE's states of Miniature Golf change its score")
        if self._native is None:
            return self._original().cloneState(include_rng)
        return self._native.clone(include_rng)

    def cloneSystemState(self) -> Any:
        return self.cloneState(True)

    def restoreState(self, state: Any, /) -> None:
        if not isinstance(state, OriginalState):
            raise a.refusal("restoreState", "an ALEState")
        original = self._original()
        if (ours := as_native(state)) is None:
            if self._game is not None and self._game.md5.encode() not in state.serialize():
                raise RuntimeError(f"This state is not of {self._game.name}.")
            self._hand_over("it is given a state that ale-py saved")
            original.restoreState(state)
        elif self._game is None or ours.saved.game != self._game.rom_id:
            raise RuntimeError(f"This state is of {ours.saved.game}, and another ROM is loaded.")
        elif self._native is None or not self._native.restore(ours):
            self._hand_over("ALE restores only a part of this state")
            original.restoreState(ours.original())

    def restoreSystemState(self, state: Any, /) -> None:
        self.restoreState(state)


def _deliver(array: Bytes, buffer: Any, method: str) -> Bytes | None:
    if buffer is _NO_BUFFER:
        return array
    a.read_buffer(buffer, array.shape, method)[:] = array
    return None
