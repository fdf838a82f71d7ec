"""The scores of whole games of one of ale-py's envs, whatever wrappers it is in.

`evaluate` has an env watched only while it runs, so that no other step is slower.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from envserver_client.catalogue.baselines import RANDOM_AND_HUMAN
from envserver_client.catalogue.games import GAMES

_WATCHER = "_envserver_watcher"
_NO_REWARD_LIMITS = -(2**31), 2**31 - 1
_ABSENT = object()


def answer(env: Any, request: str) -> Any:
    """The client's `protocol/game_scores.py` lists the requests."""
    watcher = vars(env.unwrapped).get(_WATCHER)
    if request == "take":
        return watcher.take() if watcher else None
    if watcher:
        watcher.stop()
    if request == "stop":
        return None
    base, module = env.unwrapped, sys.modules.get("ale_py.env")
    if module and isinstance(base, module.AtariEnv):
        game = GAMES.get(Path(base.ale.getString("rom_file")).stem)
        if game and _is_unchanged(base, module.AtariEnv):
            _Watcher(env, game.name)
        if game:
            return game.name
    return str(getattr(base.spec, "id", "unnamed"))


def _is_unchanged(base: Any, original: type) -> bool:
    """Whether the rewards of its `step` are the game's own."""
    limits = base.ale.getInt("reward_min"), base.ale.getInt("reward_max")
    step = getattr(base.step, "__func__", None)
    return step is vars(original)["step"] and limits == _NO_REWARD_LIMITS


class _Watcher:
    """Sits under every wrapper, where the rewards are unclipped and a reset is a new game."""

    def __init__(self, env: Any, name: str) -> None:
        self._base = base = env.unwrapped
        self._has_baseline = name in RANDOM_AND_HUMAN
        self._games: list[dict[str, Any]] = []
        self._score: float | None = None
        """None between games, and in one that began before the watching did."""
        self._played = False
        """Whether the learner has taken a step in this game. A wrapper may reset twice."""
        self._frame = base.ale.getEpisodeFrameNumber()
        self._bypassed = False
        self._replaced: list[tuple[Any, str, Any]] = []
        self._replace(base, _WATCHER, self)
        self._around(base, "step", self._step)
        self._around(base, "reset", self._reset)
        self._around(env, "step", self._learners_step)
        for layer in _layers(env):
            if "was_real_done" in vars(layer):  # or `EpisodicLifeEnv` would go on with its game
                layer.was_real_done = True
            if vars(layer).get("terminal_on_life_loss"):  # `AtariPreprocessing` would restart it
                self._replace(layer, "terminal_on_life_loss", False)

    def _replace(self, owner: Any, name: str, value: Any) -> None:
        self._replaced.append((owner, name, vars(owner).get(name, _ABSENT)))
        setattr(owner, name, value)

    def _around(self, owner: Any, name: str, watch: Callable[..., Any]) -> None:
        self._replace(owner, name, partial(watch, getattr(owner, name)))

    def stop(self) -> None:
        for owner, name, value in reversed(self._replaced):
            if value is _ABSENT:
                delattr(owner, name)
            else:
                setattr(owner, name, value)

    def take(self) -> list[dict[str, Any]] | None:
        """None if a wrapper has played on the emulator itself, since its rewards are unknown."""
        self._check_frame()
        games, self._games = self._games, []
        return None if self._bypassed else games

    def _check_frame(self) -> None:
        self._bypassed |= self._base.ale.getEpisodeFrameNumber() != self._frame

    def _learners_step(self, step: Callable[..., Any], action: Any) -> Any:
        self._played = True
        return step(action)

    def _step(self, step: Callable[..., Any], action: Any) -> Any:
        self._check_frame()
        _, reward, terminated, truncated, _ = result = step(action)
        self._frame = self._base.ale.getEpisodeFrameNumber()
        if self._score is not None:
            self._score += reward
            if terminated or truncated:
                self._end_game(terminated)
        return result

    def _reset(self, reset: Callable[..., Any], *, seed: Any = None, **kwargs: Any) -> Any:
        self._check_frame()
        if self._score is not None:
            self._end_game(False)
        result = reset(seed=seed, **kwargs)
        self._score, self._played, self._frame = 0.0, False, self._base.ale.getEpisodeFrameNumber()
        return result

    def _end_game(self, over: bool) -> None:
        if self._played:
            game = {"score": self._score, "over": over, "frames": self._frame}
            if self._has_baseline:
                state = self._base.ale.cloneState()
                game.update(mode=state.getCurrentMode(), difficulty=state.getDifficulty())
            self._games.append(game)
        self._score = None


def _layers(env: Any) -> list[Any]:
    return [env] if env is env.unwrapped else [env, *_layers(env.env)]
