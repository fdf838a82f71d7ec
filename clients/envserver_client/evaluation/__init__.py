"""A policy's scores over whole games."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing
from copy import deepcopy
from typing import Any

import numpy as np

from envserver_client.errors import ArgumentError
from envserver_client.evaluation.keepers import ended_in, keep_scores
from envserver_client.evaluation.progress import Progress
from envserver_client.evaluation.resting import Resting
from envserver_client.options.settings import DISABLED, flag, whole
from envserver_client.recording.writer import Writer
from envserver_client.replay.store import as_array
from envserver_client.scores import Evaluation, summarise
from envserver_client.table import Ints
from envserver_client.vector_env import pool_in


def evaluate(
    envs: Any,
    policy: Callable[..., Any],
    games: int = 1,
    *,
    seed: Any = None,
    starts: bool = False,
    active_only: bool = False,
    record: str | os.PathLike[str] | None = None,
) -> Evaluation:
    """Reset `envs`, and play until each has finished `games` games. Scores are never clipped.

    `envs` is a pool or an adapter, bare or in wrappers. `policy` maps the observations of all
    envs to their actions. Only each env's first `games` count: taking the first to finish anywhere
    would favour short games. Outside Atari a game is an episode, and its score the sum of rewards.

    With `starts`, the policy is also given flags for the first observation of each game. With
    `active_only`, it gets only the rows of envs that have games left, and their ids as its last
    argument. `record` is a path for a recording of the games.
    """
    games, pool = whole(1)("games", games), pool_in(envs, "evaluate")
    starts, active_only = flag("starts", starts), flag("active_only", active_only)
    if pool.batch_size < pool.num_envs:
        raise ArgumentError("evaluate steps all envs together: open the pool with no batch_size.")
    if active_only and pool.single_action_space.shape is None:
        raise ArgumentError("active_only needs actions that are arrays.")
    seed = seed.tolist() if isinstance(seed, np.ndarray | np.generic) else seed
    with ExitStack() as stack:
        if record is not None:
            stack.enter_context(closing(Writer(pool, record)))
        keeper = stack.enter_context(keep_scores(pool, games))
        resting = stack.enter_context(closing(Resting(pool)))
        progress = stack.enter_context(closing(Progress(games * pool.num_envs)))
        result = _reset(envs, seed)
        while len(active := keeper.active):
            given = _observations(result), *[keeper.starts.copy()] * starts
            actions = _for_some(policy, given, active, pool) if active_only else policy(*given)
            keeper.note(result := envs.step(actions), ended := ended_in(result))
            if pool.settings["autoreset_mode"] == DISABLED and ended.any():
                result = envs.reset(options={"reset_mask": ended})
            keeper.find_starts()
            resting.note(keeper.active, ended)
            progress.show(keeper.finished, len(active))
    settings = {**deepcopy(pool.settings), "seed": seed}
    return summarise(
        keeper.scores(), keeper.names, settings, keeper.unlike_baseline(), keeper.lengths()
    )


def _reset(envs: Any, seed: Any) -> Any:
    if (adapter := _adapter_in(envs)) is None:
        return envs.reset(seed=seed)
    adapter._start_anew(seed)  # or its `reset` may go on with a game, and take no seed
    return envs.reset()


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


def _for_some(policy: Callable[..., Any], given: Any, active: Ints, pool: Any) -> Any:
    """The actions of all envs, from a policy that sees only some."""
    rows = given if len(active) == pool.num_envs else _rows(given, active)
    actions = as_array(policy(*rows, active.copy()))
    if actions.shape[:1] != active.shape:
        raise ArgumentError(
            f"The policy was given {len(active)} rows, and returned the shape {actions.shape}."
        )
    everyone = np.full(
        (pool.num_envs, *actions.shape[1:]),
        getattr(pool.single_action_space, "start", 0),
        actions.dtype,
    )
    everyone[active] = actions
    return everyone


def _rows(value: Any, ids: Ints) -> Any:
    if isinstance(value, dict):
        return {name: _rows(each, ids) for name, each in value.items()}
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(_rows(each, ids) for each in value)
    return value[ids]
