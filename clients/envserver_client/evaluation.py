"""A policy's scores over whole games."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np

from envserver_client.games import GAMES
from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError
from envserver_client.protocol.settings import DISABLED, whole
from envserver_client.scores import Evaluation, summarise
from envserver_client.vector_env import RemoteVectorEnv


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
    scores, finished = np.zeros((pool.num_envs, games)), np.zeros(pool.num_envs, int)
    with _whole_games(pool):
        for env, score in _play(envs, pool, policy, seed):
            if finished[env] < games:
                scores[env, finished[env]] = score
                finished[env] += 1
            if finished.min() == games:
                break
    return summarise(scores, _names(pool), {**deepcopy(pool.settings), "seed": seed})


def _names(pool: RemoteVectorEnv) -> tuple[str, ...]:
    if pool.settings["engine"] != "gymnasium":
        return pool.get_attr("game")
    return tuple(map(_name_in, pool.get_attr("spec")))


def _name_in(spec: Any) -> str:
    """One of ale-py's envs goes by its game's name."""
    game = GAMES.get(str(getattr(spec, "kwargs", {}).get("game")))
    return game.name if game else str(getattr(spec, "id", "unnamed"))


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
    envs: Any, pool: RemoteVectorEnv, policy: Callable[[Any], Any], seed: Any
) -> Iterator[tuple[int, float]]:
    """The env and the score of each game that ends, for ever."""
    if (adapter := _adapter_in(envs)) is not None:
        adapter._start_anew(seed)  # its `reset` may take no seed, or go on with the old games
        result = envs.reset()
    else:
        result = envs.reset(seed=seed)
    returns = np.zeros(pool.num_envs)
    while True:
        result = envs.step(policy(_observations(result)))
        if pool.settings["engine"] != "gymnasium":
            yield from pool._operations.results.game_scores().items()
        elif len(result) == 4:  # SB3's own wrappers, whose `Monitor` has the scores
            infos = enumerate(result[3])
            yield from ((env, info["episode"]["r"]) for env, info in infos if "episode" in info)
        else:
            returns += result[1].tolist()
            for env in np.flatnonzero(_ended(result)).tolist():
                yield env, returns[env]
                returns[env] = 0
        if pool.settings["autoreset_mode"] == DISABLED and (ended := _ended(result)).any():
            result = envs.reset(options={"reset_mask": ended})


def _adapter_in(envs: Any) -> Any:
    """`unwrapped` would pass over CleanRL's adapter, and give its pool."""
    while envs is not None and not hasattr(type(envs), "_start_anew"):
        envs = vars(envs).get("env", vars(envs).get("venv"))
    return envs


def _observations(result: Any) -> Any:
    if hasattr(result, "observation"):  # dm_env's
        return result.observation
    return result[0] if isinstance(result, tuple) else result


def _ended(step: Any) -> Any:
    return np.array((step[2] | step[3]).tolist())  # they may be tensors on any device
