"""The checks of single values, for options and other arguments."""

import math
from collections.abc import Callable, Mapping
from enum import Enum, IntEnum
from numbers import Integral, Real
from typing import Any

import numpy as np

from envserver_client import limits
from envserver_client.errors import (
    ArgumentError,
    ArgumentTypeError,
    LimitError,
    UnknownAttributeError,
)

Check = Callable[[str, Any], Any]

NEXT_STEP, SAME_STEP, DISABLED = "NextStep", "SameStep", "Disabled"
LIVE_SWITCHES = ("episodic_life", "clip_rewards")
"""The settings that `set_attr` can change on a running pool."""
_RESERVED_INFO_KEYS = frozenset(
    {"lives", "raw_reward", "game_over", "frame_number", "episode_frame_number", "game_score"}
    | {"game_steps", "life_lost", "ram", "rgb", "env_id", "episode", "final_obs", "final_info"}
)


def whole(low: int, high: int = 2**53) -> Check:
    def check(name: str, value: Any) -> int:
        if isinstance(value, bool) or not isinstance(value, Integral):
            raise ArgumentTypeError(f"{name} must be a whole number, not {value!r}.")
        number = int(value)
        if number < low:
            raise ArgumentError(f"{name} must be at least {low}, not {number}.")
        if number > high:
            raise LimitError(f"{name} must be at most {high}, not {number}.")
        return number

    return check


def real(low: float, high: float) -> Check:
    def check(name: str, value: Any) -> float:
        if isinstance(value, bool) or not isinstance(value, Real):
            raise ArgumentTypeError(f"{name} must be a number, not {value!r}.")
        if not (low <= value and value <= high and math.isfinite(value)):  # type: ignore[operator]
            raise ArgumentError(f"{name} must be from {low:g} to {high:g}, not {value!r}.")
        return float(value)

    return check


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ArgumentTypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} must be a string, not {value!r}.")
    if len(value) > limits.NAME_LENGTH:
        raise LimitError(f"{name} is past the limit of {limits.NAME_LENGTH} characters.")
    return value.encode(errors="replace").decode()


def one_of(*choices: str) -> Check:
    def plain(word: str) -> str:
        return word.lower().replace("_", "").replace("-", "")

    def check(name: str, value: Any) -> str:
        word = value.value if isinstance(value, Enum) else value
        for choice in choices:
            if isinstance(word, str) and plain(word) == plain(choice):
                return choice
        raise ArgumentError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    return check


def per_env(name: str, value: Any) -> int | list[int | None]:
    check = whole(0, 255)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return [None if item is None else check(name, item) for item in value]
    return int(check(name, value))


def width_and_height(name: str, value: Any) -> list[int]:
    pair = value if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2:
        raise ArgumentError(f"{name} must be a number, (width, height) or None, not {value!r}.")
    return [whole(1, limits.SCREEN_SIZE)(name, side) for side in pair]


def number_or_range(name: str, value: Any) -> int | list[int]:
    check = whole(1, limits.FRAME_SKIP)
    if not isinstance(value, list | tuple):
        return int(check(name, value))
    ends = [check(name, end) for end in value]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ArgumentError(f"{name} must be a number or a range such as (2, 5), not {value!r}.")
    return ends


def keywords(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ArgumentTypeError(f"{name} must be a dict with string keys, not {value!r}.")
    return {str.__str__(key): item for key, item in value.items()}


def ram_labels(name: str, value: Any) -> dict[str, int]:
    labels = keywords(name, value)
    for label in labels:
        if label in _RESERVED_INFO_KEYS or label.startswith("_") or not label:
            raise ArgumentError(f"{label!r} cannot be a RAM label: the infos use that key.")
    return {label: whole(0, 127)(f"{name}[{label!r}]", at) for label, at in labels.items()}


def count(name: str, value: Any) -> int:
    """People write a long run's length as 1e7."""
    is_whole = isinstance(value, float) and value.is_integer()
    return int(whole(1)(name, int(value) if is_whole else value))


class ResetRule(IntEnum):
    """When a reset lets a game of Atari go on, if `after_life_loss` does."""

    NEW_GAME = 0
    AFTER_LOST_LIFE = 1
    """If it has just lost a life, and there is no seed."""
    AS_WRAPPERS = 2
    """With life episodes, unless its last step ended it, as SB3's `EpisodicLifeEnv` has it. The
    seed counts only if a new game starts."""


def check_attribute(name: str, values: list[Any]) -> list[Any]:
    """Values for `set_attr` on Atari envs."""
    if name in LIVE_SWITCHES:
        return [flag(name, value) for value in values]
    if name != "ram":
        settable = ", ".join((*LIVE_SWITCHES, "ram"))
        raise UnknownAttributeError(f"{name!r} cannot be set on Atari envs; {settable} can.")
    for ram in values:
        if not isinstance(ram, np.ndarray) or (ram.shape, ram.dtype) != ((128,), np.uint8):
            raise ArgumentError("ram must be an array of 128 uint8 for each env.")
    return values


def frames_a_step(settings: Mapping[str, Any]) -> int:
    """On average. A range of skips leaves out its upper end. Other envs than Atari have 1."""
    skip = settings.get("env_frame_skip", 1)
    return int(settings.get("frame_skip", 1) * (skip if isinstance(skip, int) else sum(skip) // 2))


def check_seed(seed: Any) -> int | None:
    return None if seed is None else int(whole(0, 2**256)("A seed", seed))
