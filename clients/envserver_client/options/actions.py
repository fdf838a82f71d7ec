"""Checks on a batch of actions. The client makes them before sending, the worker before moving."""

from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, iterate
from numpy.typing import NDArray

from envserver_client.errors import ArgumentError, ArgumentTypeError

_WIRE_INT = np.dtype("<i8")


def check_actions(
    space: spaces.Space[Any], actions: Any, count: int, counts: NDArray[Any] | None = None
) -> Any:
    """An action for each of `count` envs: an array for Discrete and Box spaces, else a list.

    `counts` has the number of each env's actions, if they differ.
    """
    if isinstance(space, spaces.Discrete):
        array = _numbers(actions, (count,), "iu", "integers")
        if counts is not None:
            check_action_counts(counts, array)
        low, listed = int(space.start), array.tolist()
        high = low + int(space.n) - 1
        if min(listed) < low or max(listed) > high:
            place = next(k for k, action in enumerate(listed) if not low <= action <= high)
            raise ArgumentError(
                f"The action {listed[place]} at position {place} is out of range: "
                f"actions are {low} to {high}."
            )
        return array.astype(_WIRE_INT)
    if isinstance(space, spaces.Box):
        # Gymnasium leaves a Box's bounds to the env, and Gaussian policies rely on that.
        floats = np.issubdtype(space.dtype, np.floating)
        array = _numbers(actions, (count, *space.shape), "iuf" if floats else "iub", "numbers")
        if not np.isfinite(array).all():
            raise ArgumentError("Actions must be finite, and these hold NaN or infinity.")
        return array
    try:
        listed = list(iterate(batch_space(space, count), actions))
    except (TypeError, ValueError, KeyError, IndexError, AssertionError) as error:
        raise ArgumentTypeError(f"The actions are not a batch of {space}: {error!r}") from None
    return check_action_list(space, listed, count)


def check_action_counts(counts: NDArray[Any], actions: NDArray[Any]) -> None:
    """For a pool whose envs each have their own number of actions."""
    if actions.shape == counts.shape and (wrong := (actions < 0) | (actions >= counts)).any():
        place = int(wrong.argmax())
        raise ArgumentError(
            f"The action {actions[place]} at position {place} is out of range: "
            f"that env's game has the actions 0 to {counts[place] - 1}."
        )


def check_action_list(space: spaces.Space[Any], actions: Any, count: int) -> list[Any]:
    if not isinstance(actions, list) or len(actions) != count:
        raise ArgumentError(f"Expected an action for each of {count} envs.")
    for place, action in enumerate(actions):
        try:
            fits = _fits(space, action)
        except (TypeError, ValueError, OverflowError):  # such as a ragged list
            fits = False
        if not fits:
            raise ArgumentError(f"The action {action!r} at position {place} is not in {space}.")
    return actions


def _fits(space: spaces.Space[Any], action: Any) -> bool:
    """`contains`, less the bounds and the dtype of any Box."""
    if isinstance(space, spaces.Box):
        return bool(np.shape(action) == space.shape)
    if isinstance(space, spaces.Dict) and isinstance(action, dict):
        same_keys = action.keys() == space.spaces.keys()
        return same_keys and all(_fits(space[key], action[key]) for key in action)
    if isinstance(space, spaces.Tuple) and isinstance(action, tuple):
        return len(action) == len(space) and all(map(_fits, space.spaces, action))
    return bool(space.contains(action))


def _numbers(actions: Any, shape: tuple[int, ...], kinds: str, what: str) -> NDArray[Any]:
    if type(actions) is not np.ndarray and np.ma.is_masked(actions):
        raise ArgumentError("Some of the actions are masked. Fill them in first.")
    try:
        array = np.asarray(actions)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ArgumentTypeError(f"The actions cannot be read as an array: {error}") from None
    if array.shape != shape:
        raise ArgumentError(f"Actions must have the shape {shape}, not {array.shape}.")
    if array.dtype.kind not in kinds:
        raise ArgumentTypeError(f"Actions must be {what}, not {array.dtype}.")
    return array
