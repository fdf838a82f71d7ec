"""ale-py's `ALEInterface`, on the native engine wherever that gives the same results.

Users subclass it, so it has one attribute of its own, and its methods never call each other.
"""

import warnings
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from envserver import native
from envserver.ale import arguments as a
from envserver.ale import settings as s
from envserver.ale.roms import read_rom
from envserver.ale.state import serialize
from envserver.engines.alepy.original import ALEInterface as Original
from envserver.engines.alepy.original import ALEState
from envserver.engines.choice import why_not_native
from envserver_client.catalogue.games import Game

if TYPE_CHECKING or native.AVAILABLE:
    from envserver.ale.native_game import NativeGame

_OF_THE_GAME = """
act reset_game game_over game_truncated lives getFrameNumber getEpisodeFrameNumber getLegalActionSet
getMinimalActionSet getAvailableModes getAvailableDifficulties setMode setDifficulty getScreenDims
getScreen getScreenRGB getScreenGrayscale saveScreenPNG getAudioSize getAudio getRAMSize getRAM
setRAM cloneState cloneSystemState restoreState restoreSystemState
"""
"""The other methods are for settings, which the base class always keeps."""


def warn_of_ale_py(reason: object) -> None:
    message = f"envserver runs this game on ale-py, at ale-py's speed, because {reason}."
    warnings.warn(message, RuntimeWarning, stacklevel=1)


class _NoGame:
    def __getattr__(self, name: str) -> Any:
        raise RuntimeError("ROM not set") if name[0] != "_" else AttributeError(name)


class _OnAlePy:
    """A game that the base class plays. What would end the process raises an error instead."""

    def __init__(self, ale: Original, game: Game | None) -> None:
        self._ale, self._game = weakref.ref(ale), game

    def __getattr__(self, name: str) -> Any:
        return getattr(Original, name).__get__(self._ale())

    def act(self, action: Any, paddle_strength: float = 1.0) -> Any:
        a.check_action(a.read_action(action), has_paddles=False)
        return self.__getattr__("act")(action, paddle_strength)

    def restoreState(self, given: Any, /) -> None:
        serialized, game = serialize(given), self._game
        if game is not None and game.md5.encode() not in serialized:
            raise RuntimeError(f"{game.name} is loaded, and this state is of another game.")
        self.__getattr__("restoreState")(ALEState(serialized))

    restoreSystemState = restoreState


class ALEInterface(Original):
    _envserver_game: Any = _NoGame()

    def loadROM(self, rom: Any, /) -> None:
        if not hasattr(self, "_envserver_game"):
            return Original.loadROM(self, rom)
        path = a.read_path(rom, "loadROM") or Original.getString(self, "rom_file")
        image, game = read_rom(path)
        by_game = s.SET_BY_GAME.get(game.rom_id if game else "", {})
        settings = {**s.read_settings(self), **by_game}
        if game is None:
            reason: str | None = f"the native engine does not know the ROM {path!r}"
        else:
            reason = why_not_native() or s.why_not_obeyed(settings, game.rom_id)
        if game is None or reason:
            if not isinstance(self._envserver_game, _OnAlePy):
                warn_of_ale_py(reason)
            Original.loadROM(self, path)
            vars(self)["_envserver_game"] = _OnAlePy(self, game)
        else:
            vars(self)["_envserver_game"] = NativeGame(game, image, settings)
            s.write_settings(self, {**by_game, "rom_file": path})


def _of_the_game(name: str) -> Callable[..., Any]:
    original = getattr(Original, name)

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        try:
            game = self._envserver_game
        except (
            AttributeError
        ):  # it is of ale-py's own class, or of a subclass from before the patch
            return original(self, *args, **kwargs)
        return getattr(game, name)(*args, **kwargs)

    method.__name__, method.__qualname__ = name, f"ALEInterface.{name}"
    method.__doc__ = original.__doc__
    return method


for _name in _OF_THE_GAME.split():
    setattr(ALEInterface, _name, _of_the_game(_name))
