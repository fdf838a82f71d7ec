"""What the vector envs of all libraries mean by their results."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.settings import NEXT_STEP, SAME_STEP
from envserver_client.replay.store import as_array
from envserver_client.table import Flags

_FINAL_KEYS = "final_obs", "final_observation", "terminal_observation"
_TIME_LIMIT = "TimeLimit.truncated"


class Layout(NamedTuple):
    """Of one env's steps. It is plain data."""

    num_envs: int
    autoreset_mode: str
    shape: tuple[int, ...]
    dtype: str
    action_shape: tuple[int, ...]
    action_dtype: str
    action_range: tuple[int, int] | None
    """The lowest and the highest, of a discrete space."""


def layout_of(envs: Any) -> Layout:
    is_envpool = hasattr(envs, "all_env_ids")
    num_envs = len(envs.all_env_ids) if is_envpool else getattr(envs, "num_envs", None)
    if num_envs is None:
        raise ArgumentTypeError(f"A replay buffer is made from a vector env, not {envs!r:.80}.")
    observations, actions = (_single_space(envs, name) for name in ("observation", "action"))
    if hasattr(envs, "env_is_wrapped"):  # Stable-Baselines3's
        mode = SAME_STEP
    else:
        usual = SAME_STEP if gymnasium.__version__[0] == "0" and not is_envpool else NEXT_STEP
        mode = getattr(envs, "metadata", {}).get("autoreset_mode", usual)
    first = int(getattr(actions, "start", 0)) if actions.shape == () else 0
    return Layout(
        int(num_envs),
        getattr(mode, "value", mode),
        tuple(map(int, observations.shape)),
        observations.dtype.str,
        tuple(map(int, actions.shape)),
        actions.dtype.str,
        (first, first + int(actions.n) - 1)
        if actions.shape == () and hasattr(actions, "n")
        else None,
    )


def _single_space(envs: Any, name: str) -> Any:
    space = getattr(envs, f"single_{name}_space", None)
    return check_space(name, getattr(envs, f"{name}_space") if space is None else space)


def check_space(name: str, space: Any) -> Any:
    shape = getattr(space, "shape", None)
    if shape is None or 0 in shape or space.dtype.kind not in "biuf":
        raise ArgumentTypeError(f"A replay buffer needs each {name} to be one array, not {space}.")
    return space


def column(name: str, given: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    array = given if type(given) is np.ndarray else as_array(given)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise ArgumentError(
            f"{name} must be numbers of the shape {shape}, not {array.dtype} of {array.shape}."
        )
    return array


def five_parts(result: Any) -> tuple[Any, Any, Any, Any, Any]:
    """Stable-Baselines3 and old versions of gym give one flag for both kinds of ending."""
    if not isinstance(result, tuple | list) or len(result) not in (4, 5):
        raise ArgumentTypeError("result must be the whole tuple that step or recv returned.")
    if len(result) == 5:
        return tuple(result)
    obs, rewards, done, info = result
    done = as_array(done).astype(bool)
    if isinstance(info, Mapping):
        cut = done & as_array(info.get(_TIME_LIMIT, False))
    else:
        cut = done & np.array([each.get(_TIME_LIMIT, False) for each in info], bool)
    return obs, rewards, done & ~cut, cut, info


def last_observations(info: Any, ended: Flags) -> list[NDArray[Any]]:
    """Of the envs that were reset in the same step."""
    rows = ended.nonzero()[0].tolist()
    for key in _FINAL_KEYS:
        if isinstance(info, Mapping) and key in info:
            return [as_array(info[key][row]) for row in rows]
        if not isinstance(info, Mapping) and all(key in info[row] for row in rows):
            return [as_array(info[row][key]) for row in rows]
    raise ArgumentError("An episode has ended, and the infos lack its last observation, final_obs.")
