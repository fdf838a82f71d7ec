"""Checks on the arguments of a vector env's methods, made before any env moves."""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.settings import check_seed
from envserver_client.table import Flags, Ints


def read_env_ids(env_ids: Any, num_envs: int) -> Ints | None:
    if env_ids is None:
        return None
    try:
        ids = np.array(env_ids, ndmin=1)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"env_ids cannot be read as an array: {error}") from None
    if ids.ndim != 1:
        raise ArgumentError(f"env_ids must be a list of envs, and has the shape {ids.shape}.")
    if not len(ids):
        return ids.astype(np.int64)
    if ids.dtype.kind not in "iu":
        raise ArgumentTypeError(f"env_ids must be integers, not {ids.dtype}.")
    listed = ids.tolist()
    if min(listed) < 0 or max(listed) >= num_envs:
        wrong = min(listed) if min(listed) < 0 else max(listed)
        raise ArgumentError(f"There is no env {wrong}: the ids are 0 to {num_envs - 1}.")
    if len(set(listed)) != len(listed):
        raise ArgumentError("env_ids names an env twice.")
    return ids.astype(np.int64, copy=False)


def read_seeds(seed: Any, num_envs: int, ids: Ints | None) -> list[int | None]:
    """The seeds of these envs. A list has one for every env of the pool, whichever reset."""
    envs = range(num_envs) if ids is None else ids.tolist()
    if isinstance(seed, list | tuple | range) or (isinstance(seed, np.ndarray) and seed.ndim):
        if len(seed) != num_envs:
            raise ArgumentError(f"There are {len(seed)} seeds for {num_envs} envs.")
        return [check_seed(seed[env]) for env in envs]
    first = check_seed(seed)
    if first is None:
        return [None] * len(envs)
    check_seed(first + num_envs - 1)
    return [first + env for env in envs]


def read_reset_options(options: Any, num_envs: int) -> tuple[Flags | None, Any]:
    """The mask, and the options that are left for the envs. The caller's dict is not changed."""
    if options is None:
        return None, None
    if not isinstance(options, Mapping):
        raise ArgumentTypeError(f"options must be a dict, not {type(options).__name__}.")
    if "reset_mask" not in options:
        return None, copy(options) if isinstance(options, dict) else options
    rest = copy(options) if isinstance(options, dict) else dict(options)
    mask = rest.pop("reset_mask")
    if not isinstance(mask, np.ndarray) or mask.dtype != bool:
        raise ArgumentTypeError("options['reset_mask'] must be a NumPy array of dtype bool.")
    if mask.shape != (num_envs,):
        raise ArgumentError(f"options['reset_mask'] has the shape {mask.shape}, not ({num_envs},).")
    return mask.copy(), rest
