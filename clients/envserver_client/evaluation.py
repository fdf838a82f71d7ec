"""A policy's scores over whole games."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError
from envserver_client.protocol.settings import DISABLED, whole
from envserver_client.vector_env import RemoteVectorEnv


@dataclass(frozen=True)
class Evaluation:
    count: int
    min: float
    max: float
    mean: float
    std: float
    """Of these games themselves: NumPy's `std`, which divides by `count`."""
    scores: NDArray[np.float64] = field(repr=False, compare=False)
    """`(num_envs, games)`, in the order played."""


def evaluate(
    envs: Any, policy: Callable[[Any], Any], games: int = 1, *, seed: Any = None
) -> Evaluation:
    """Reset `envs`, and play until each has finished `games` games. Scores are never clipped.

    `envs` is a pool, bare or in Gymnasium's vector wrappers. `policy` maps the observations of all
    envs to their actions. Only each env's first `games` count: taking the first to finish anywhere
    would favour short games. Outside Atari a game is an episode, and its score the sum of rewards.
    """
    games, pool = whole(1)("games", games), getattr(envs, "unwrapped", None)
    if not isinstance(pool, RemoteVectorEnv):
        raise ArgumentTypeError(f"evaluate needs a pool from make() or connect(), not {envs!r}.")
    if pool.batch_size < pool.num_envs:
        raise ArgumentError("evaluate steps all envs together: open the pool with no batch_size.")
    scores, finished = np.zeros((pool.num_envs, games)), np.zeros(pool.num_envs, int)
    with _whole_games(pool):
        for env, score in _play(envs, pool.settings, policy, seed):
            if finished[env] < games:
                scores[env, finished[env]] = score
                finished[env] += 1
            if finished.min() == games:
                break
    figures = scores.min(), scores.max(), scores.mean(), scores.std()
    low, high, mean, std = map(float, figures)
    return Evaluation(scores.size, low, high, mean, std, scores)


@contextmanager
def _whole_games(pool: RemoteVectorEnv) -> Iterator[None]:
    """Keep a lost life from ending the game.

    Where the game goes on, life episodes stay: a policy trained with them expects their FIRE.
    """
    if pool.settings.get("after_life_loss") != "restart":
        yield
        return
    before = pool.get_attr("episodic_life")
    pool.set_attr("episodic_life", False)
    try:
        yield
    finally:
        pool.set_attr("episodic_life", before)


def _play(
    envs: Any, settings: dict[str, Any], policy: Callable[[Any], Any], seed: Any
) -> Iterator[tuple[int, float]]:
    """The env and the score of each game that ends, for ever."""
    observations, _ = envs.reset(seed=seed)
    returns = np.zeros(envs.num_envs)
    while True:
        observations, rewards, terminated, truncated, infos = envs.step(policy(observations))
        returns += rewards
        ended = terminated | truncated
        last = infos.get("final_info", infos)
        for env in np.flatnonzero(ended).tolist():
            if settings["engine"] == "gymnasium":
                yield env, returns[env]
            elif "game_score" in last and last["_game_score"][env]:
                yield env, last["game_score"][env]
            returns[env] = 0
        if settings["autoreset_mode"] == DISABLED and ended.any():
            observations, _ = envs.reset(options={"reset_mask": ended})
