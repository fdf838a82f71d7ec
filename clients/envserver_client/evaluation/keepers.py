"""A policy's scores over whole games."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from envserver_client.catalogue.games import GAMES
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.settings import DISABLED, whole
from envserver_client.protocol.game_scores import GAME_SCORES
from envserver_client.scores import Evaluation, Scores, summarise
from envserver_client.vector_env import RemoteVectorEnv

_SHORTEST_PUBLISHED_LIMIT = 18_000  # frames
_BY_NAME = {game.name: game for game in GAMES.values()}


def evaluate(
    envs: Any, policy: Callable[[Any], Any], games: int = 1, *, seed: Any = None
) -> Evaluation:
    """Reset `envs`, and play until each has finished `games` games. Scores are never clipped.

    `envs` is a pool or an adapter, bare or in wrappers. `policy` maps the observations of all
    envs to their actions. Only each env's first `games` count: taking the first to finish anywhere
    would favour short games. Outside Atari a game is an episode, and its score the sum of rewards.
    """
    games, base = whole(1)("games", games), getattr(envs, "unwrapped", envs)
    pool = base if isinstance(base, RemoteVectorEnv) else getattr(base, "pool", None)
    if not isinstance(pool, RemoteVectorEnv):
        raise ArgumentTypeError(
            f"evaluate needs a pool from make() or connect(), or an adapter, not {envs!r}."
        )
    if pool.batch_size < pool.num_envs:
        raise ArgumentError("evaluate steps all envs together: open the pool with no batch_size.")
    seed = seed.tolist() if isinstance(seed, np.ndarray | np.generic) else seed
    with _keep_scores(pool, games) as keeper:
        for step in _play(envs, pool, policy, seed):
            keeper.note(step)
            if keeper.is_finished():
                break
    settings = {**deepcopy(pool.settings), "seed": seed}
    return summarise(keeper.scores(), keeper.names, settings, keeper.unlike_baseline())


def _play(
    envs: Any, pool: RemoteVectorEnv, policy: Callable[[Any], Any], seed: Any
) -> Iterator[Any]:
    """The result of each step, for ever."""
    if (adapter := _adapter_in(envs)) is not None:
        adapter._start_anew(seed)  # or its `reset` may go on with a game, and take no seed
        result = envs.reset()
    else:
        result = envs.reset(seed=seed)
    while True:
        yield (result := envs.step(policy(_observations(result))))
        if pool.settings["autoreset_mode"] == DISABLED and (ended := _ended(result)).any():
            result = envs.reset(options={"reset_mask": ended})


def _adapter_in(envs: Any) -> Any:
    """CleanRL's is not its own `unwrapped`, so it is looked for from the outermost wrapper in."""
    base = getattr(envs, "unwrapped", envs)
    while envs is not None:
        if hasattr(type(envs), "_start_anew"):
            return envs
        envs = vars(envs).get("env")
    return base if hasattr(type(base), "_start_anew") else None


def _observations(result: Any) -> Any:
    if hasattr(result, "observation"):  # dm_env's
        return result.observation
    return result[0] if isinstance(result, tuple) else result


class _Score(NamedTuple):
    points: float
    unlike_baseline: str | None
    """Why the published baselines do not hold for it, in words that follow the game's name."""


class _Scorekeeper(ABC):
    """It is shown every step, and keeps the first `games` scores of each env."""

    def __init__(self, pool: RemoteVectorEnv, games: int, names: tuple[str, ...]) -> None:
        self.names, self._pool, self._games = names, pool, games
        self._scores: list[list[_Score]] = [[] for _ in names]

    @abstractmethod
    def note(self, step: Any) -> None: ...

    def is_finished(self) -> bool:
        return min(map(len, self._scores)) >= self._games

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

    def note(self, step: Any) -> None:
        for env, points in self._pool._operations.results.game_scores().items():
            self._scores[env].append(_Score(points, self._variants[env]))


class _OfOwnEnvs(_Scorekeeper):
    """An env that cannot tell its games has its episodes for games."""

    def __init__(self, pool: RemoteVectorEnv, games: int) -> None:
        super().__init__(pool, games, pool.call(GAME_SCORES, "start"))
        self._returns = np.zeros(pool.num_envs)
        self._episodes: list[list[_Score]] = [[] for _ in self.names]
        self._watched = set(range(pool.num_envs))

    def note(self, step: Any) -> None:
        ended = np.flatnonzero(_ended(step)).tolist()
        for env, points in self._episode_returns(step, ended).items():
            self._episodes[env].append(_Score(points, "with the rewards of an env of your own"))
        if asked := sorted(self._watched.intersection(ended)):
            answers = self._pool.call(GAME_SCORES, "take", env_ids=asked)
            for env, games in zip(asked, answers, strict=True):
                if games is None:
                    self._watched.remove(env)
                    self._scores[env] = self._episodes[env]
                else:
                    self._scores[env] += [_score_of(self.names[env], game) for game in games]

    def _episode_returns(self, step: Any, ended: list[int]) -> dict[int, float]:
        if len(step) == 4:  # SB3's own wrappers, whose `Monitor` lies under the clipping
            return {env: step[3][env]["episode"]["r"] for env in ended if "episode" in step[3][env]}
        self._returns += step[1].tolist()
        returns = {env: self._returns[env] for env in ended}
        self._returns[ended] = 0
        return returns


def _score_of(name: str, game: dict[str, Any]) -> _Score:
    if not game["over"] and game["frames"] < _SHORTEST_PUBLISHED_LIMIT:
        return _Score(game["score"], f"cut short after {game['frames']} frames")
    return _Score(game["score"], _variant(name, game))


def _variant(name: str, switches: dict[str, Any]) -> str | None:
    """The baselines are for each game as it is when it is switched on."""
    game = _BY_NAME[name]
    if (mode := switches.get("mode")) not in (None, game.modes[0]):
        return f"in mode {mode}"
    if (difficulty := switches.get("difficulty")) not in (None, game.difficulties[0]):
        return f"at difficulty {difficulty}"
    return None


def _ended(step: Any) -> Any:
    ended = step[2] if len(step) == 4 else step[2] | step[3]  # SB3 has only one flag
    return np.array(ended.tolist())  # they may be tensors on any device


@contextmanager
def _keep_scores(pool: RemoteVectorEnv, games: int) -> Iterator[_Scorekeeper]:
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
