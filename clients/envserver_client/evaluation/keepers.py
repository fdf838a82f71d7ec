"""Finding each env's games, with their scores and lengths, in the steps of an evaluation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from envserver_client import table as t
from envserver_client.catalogue.games import GAMES
from envserver_client.options.settings import NEXT_STEP
from envserver_client.protocol.game_scores import GAME_SCORES
from envserver_client.scores import Scores
from envserver_client.table import Flags, Ints
from envserver_client.vector_env import RemoteVectorEnv

_SHORTEST_PUBLISHED_LIMIT = 18_000  # frames
_BY_NAME = {game.name: game for game in GAMES.values()}


class _Score(NamedTuple):
    points: float
    length: int
    unlike_baseline: str | None
    """Why the published baselines do not hold for it, in words that follow the game's name."""


class _Scorekeeper(ABC):
    """It is shown every step, and keeps the first `games` scores of each env."""

    def __init__(self, pool: RemoteVectorEnv, games: int, names: tuple[str, ...]) -> None:
        self.names, self._pool, self._games = names, pool, games
        self._scores: list[list[_Score]] = [[] for _ in names]
        self.active, self.finished = np.arange(len(names)), 0
        """The envs that have games left, and how many games have counted."""
        self.starts = np.ones(len(names), bool)
        """Whether each env's latest observation is the first of a game."""

    @abstractmethod
    def note(self, step: Any, ended: Flags) -> None: ...

    @abstractmethod
    def find_starts(self) -> None:
        """After `note`, and any resets that are due."""

    def _add(self, env: int, score: _Score) -> None:
        self._scores[env].append(score)
        self.finished += len(self._scores[env]) <= self._games
        if len(self._scores[env]) == self._games:
            self.active = self.active[self.active != env]

    def lengths(self) -> Ints:
        return np.array(
            [[s.length for s in each[: self._games]] for each in self._scores], np.int64
        )

    def scores(self) -> Scores:
        rows = [[score.points for score in each[: self._games]] for each in self._scores]
        return np.array(rows, np.float64)

    def unlike_baseline(self) -> dict[int, str]:
        return {
            env: score.unlike_baseline
            for env, each in enumerate(self._scores)
            for score in each[: self._games]
            if score.unlike_baseline
        }


class _OfProfile(_Scorekeeper):
    def __init__(self, pool: RemoteVectorEnv, games: int) -> None:
        super().__init__(pool, games, pool.get_attr("game"))
        self._variants = [
            _variant(name, spec.kwargs)
            for name, spec in zip(self.names, pool.get_attr("spec"), strict=True)
        ]

    def note(self, step: Any, ended: Flags) -> None:
        for env, points, length in self._pool._operations.results.ended_games():
            self._add(env, _Score(points, length, self._variants[env]))

    def find_starts(self) -> None:
        self.starts = self._pool._pool.observations.table[t.GAME_STEPS] == 0


class _OfOwnEnvs(_Scorekeeper):
    """An env that cannot tell its games has its episodes for games."""

    def __init__(self, pool: RemoteVectorEnv, games: int) -> None:
        super().__init__(pool, games, pool.call(GAME_SCORES, "start"))
        self._returns = np.zeros(pool.num_envs)
        self._watched = set(range(pool.num_envs))
        self._resets_later = pool.settings["autoreset_mode"] == NEXT_STEP
        self._episodes: list[list[_Score]] = [[] for _ in self.names]
        self._steps, self._episode_steps = np.zeros((2, pool.num_envs), np.int64)
        self._over = np.zeros(pool.num_envs, bool)
        """Whether an env's next step only resets it."""

    def note(self, step: Any, ended: Flags) -> None:
        self._steps += ~self._over
        self._episode_steps += ~self._over
        self._over, listed = ended & self._resets_later, np.flatnonzero(ended).tolist()
        returns, asked = (
            self._episode_returns(step, listed),
            sorted(self._watched.intersection(listed)),
        )
        answers = self._pool.call(GAME_SCORES, "take", env_ids=asked) if asked else ()
        for env, games in zip(asked, answers, strict=True):
            if games is None:
                self._watched.remove(env)
                self.finished -= min(self._games, len(self._scores[env]))
                self._scores[env] = []
            for game in games or ():
                self._add(env, _score_of(self.names[env], game, int(self._steps[env])))
                self._steps[env] = 0
        for env, points in returns.items():
            reason = "with the rewards of an env of your own"
            self._episodes[env].append(_Score(points, int(self._episode_steps[env]), reason))
            self._episode_steps[env] = 0
        for env in set(listed) - self._watched:
            for score in self._episodes[env][len(self._scores[env]) :]:
                self._add(env, score)
            self._steps[env] = self._episode_steps[env]

    def find_starts(self) -> None:
        self.starts = (self._steps == 0) & ~self._over

    def _episode_returns(self, step: Any, ended: list[int]) -> dict[int, float]:
        if len(step) == 4:  # SB3's own wrappers, whose `Monitor` lies under the clipping
            return {env: step[3][env]["episode"]["r"] for env in ended if "episode" in step[3][env]}
        self._returns += step[1].tolist()
        returns = {env: self._returns[env] for env in ended}
        self._returns[ended] = 0
        return returns


def _score_of(name: str, game: dict[str, Any], length: int) -> _Score:
    if not game["over"] and game["frames"] < _SHORTEST_PUBLISHED_LIMIT:
        return _Score(game["score"], length, f"cut short after {game['frames']} frames")
    return _Score(game["score"], length, _variant(name, game))


def _variant(name: str, switches: dict[str, Any]) -> str | None:
    """The baselines are for each game as it is when it is switched on."""
    game = _BY_NAME[name]
    if (mode := switches.get("mode")) not in (None, game.modes[0]):
        return f"in mode {mode}"
    if (difficulty := switches.get("difficulty")) not in (None, game.difficulties[0]):
        return f"at difficulty {difficulty}"
    return None


def ended_in(step: Any) -> Flags:
    ended = step[2] if len(step) == 4 else step[2] | step[3]  # SB3 has only one flag
    return np.array(ended.tolist(), bool)  # they may be tensors on any device


@contextmanager
def keep_scores(pool: RemoteVectorEnv, games: int) -> Iterator[_Scorekeeper]:
    """Meanwhile, a lost life does not end the game.

    Where the game goes on, life episodes stay: a policy trained with them expects their FIRE.
    """
    if pool.settings["engine"] == "gymnasium":
        try:
            yield _OfOwnEnvs(pool, games)
        finally:
            pool.call(GAME_SCORES, "stop")
    elif pool.settings["after_life_loss"] == "restart":
        before = pool.get_attr("episodic_life")
        pool.set_attr("episodic_life", False)
        try:
            yield _OfProfile(pool, games)
        finally:
            pool.set_attr("episodic_life", before)
    else:
        yield _OfProfile(pool, games)
