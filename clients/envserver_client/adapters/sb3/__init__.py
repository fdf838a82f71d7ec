"""Stable-Baselines3's `make_atari_env` and `VecFrameStack`, as one `VecEnv`."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecEnv,
    VecFrameStack,
    VecTransposeImage,
)
from typing_extensions import Unpack

from envserver_client import limits
from envserver_client.adapters.forms import open_atari
from envserver_client.adapters.ids import pool_id
from envserver_client.adapters.sb3.buffer import ReplayBuffer
from envserver_client.adapters.sb3.monitor import Monitors
from envserver_client.adapters.sb3.pipeline import Pipeline, make_wrapped_env
from envserver_client.adapters.sb3.vec_env import AtariVecEnv, WrappedVecEnv
from envserver_client.connecting import Addresses, connect_or_make
from envserver_client.errors import AccessError, ArgumentError
from envserver_client.options.declared import ENV_OPTIONS, AtariOptions, explains
from envserver_client.options.settings import SAME_STEP, check_seed, flag, whole

__all__ = ["ReplayBuffer", "make_atari_vec_env"]


@explains(AtariOptions)
def make_atari_vec_env(
    env_id: Any,
    n_envs: int = 1,
    seed: int | None = None,
    address: Addresses = None,
    *,
    start_index: int = 0,
    monitor_dir: str | os.PathLike[str] | None = None,
    wrapper_kwargs: Mapping[str, Any] | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    vec_env_cls: type | None = None,
    vec_env_kwargs: Mapping[str, Any] | None = None,
    monitor_kwargs: Mapping[str, Any] | None = None,
    channels_first: bool = False,
    **options: Unpack[AtariOptions],
) -> VecEnv:
    """Stands in for `VecFrameStack(make_atari_env(env_id, n_envs, seed, ...), 4)`.

    The keywords that `make_atari_env` also has mean the same here. `channels_first` saves a copy of
    each observation.
    """
    if fixed := sorted({"autoreset_mode", "batch_size"} & set(options)):
        raise ArgumentError(f"A VecEnv steps all envs and resets at once: drop {fixed[0]}.")
    if "num_envs" in options:
        raise ArgumentError("As in SB3, the number of envs is n_envs, not num_envs.")
    if vec_env_cls not in (None, DummyVecEnv, SubprocVecEnv):
        raise ArgumentError(
            "vec_env_cls can only be DummyVecEnv or SubprocVecEnv. Wrap the result."
        )
    if unknown := sorted(set(vec_env_kwargs or ()) - {"start_method"}):
        raise ArgumentError(f"vec_env_kwargs cannot have {unknown[0]!r}.")
    seed, channels_first = check_seed(seed), flag("channels_first", channels_first)
    count, first = whole(1, limits.ENVS)("n_envs", n_envs), whole(0)("start_index", start_index)
    pipeline = Pipeline(env_id, wrapper_kwargs or {}, env_kwargs or {})
    monitors = Monitors(count, monitor_kwargs or {})
    rewards = np.float64 if vec_env_cls is SubprocVecEnv else np.float32
    opening = {"address": address, "num_envs": count, "autoreset_mode": SAME_STEP, **options}

    envs: VecEnv
    if (cause := pipeline.needs_own_wrappers()) is None:
        pool = open_atari(pool_id(env_id), **pipeline.pool_options(opening))
        envs = AtariVecEnv(pool, monitors, rewards, channels_first)
    else:
        envs = _with_own_wrappers(pipeline, cause, monitors, rewards, opening)
        envs = VecTransposeImage(envs) if channels_first else envs
    if monitor_dir is not None:
        monitors.log_to(monitor_dir, str(env_id), first)
    envs.action_space.seed(None if seed is None else seed + first)
    envs.seed(seed)
    return envs


def _with_own_wrappers(
    pipeline: Pipeline, cause: str, monitors: Monitors, rewards: type, options: dict[str, Any]
) -> VecEnv:
    """A pool of SB3's own wrappers, which is slower, for what no profile reproduces."""
    because = f"Because of {cause}, these envs run in SB3's own wrappers"
    stack = ENV_OPTIONS["frame_stack"]("frame_stack", options.pop("frame_stack", 4))
    if unfit := sorted(
        set(options) & set(ENV_OPTIONS) - {"autoreset_mode", "engine", "render_mode"}
    ):
        raise ArgumentError(f"{because}, which have no option {unfit[0]}.")
    source, env_kwargs = pipeline.single_env(options.get("engine")), dict(pipeline.env_kwargs)
    if env_kwargs.get("render_mode") == "human":
        options["render_mode"] = env_kwargs.pop("render_mode")
    factory = partial(make_wrapped_env, source, pipeline.wrapper_kwargs, env_kwargs)
    try:
        envs = WrappedVecEnv(connect_or_make(env_id=factory, **options), monitors, rewards)
    except AccessError as error:
        raise AccessError(f"{because}. {error}") if "pickle" in str(error) else error from None
    return VecFrameStack(envs, stack) if stack > 1 else envs
