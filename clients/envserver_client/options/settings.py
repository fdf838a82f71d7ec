"""The keywords that describe envs, checked alike by the client and by each worker."""

import math
from collections.abc import Callable, Iterable, Mapping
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
from envserver_client.options.keywords import hint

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


def _per_env(name: str, value: Any) -> int | list[int | None]:
    check = whole(0, 255)
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim):
        return [None if item is None else check(name, item) for item in value]
    return int(check(name, value))


def _screen_size(name: str, value: Any) -> list[int]:
    pair = value if isinstance(value, list | tuple) else (value, value)
    if len(pair) != 2:
        raise ArgumentError(f"{name} must be a number, (width, height) or None, not {value!r}.")
    return [whole(1, limits.SCREEN_SIZE)(name, side) for side in pair]


def _env_frame_skip(name: str, value: Any) -> int | list[int]:
    check = whole(1, limits.FRAME_SKIP)
    if not isinstance(value, list | tuple):
        return int(check(name, value))
    ends = [check(name, end) for end in value]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise ArgumentError(f"{name} must be a number or a range such as (2, 5), not {value!r}.")
    return ends


def _keywords(name: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ArgumentTypeError(f"{name} must be a dict with string keys, not {value!r}.")
    return {str.__str__(key): item for key, item in value.items()}


def _ram_labels(name: str, value: Any) -> dict[str, int]:
    labels = _keywords(name, value)
    for label in labels:
        if label in _RESERVED_INFO_KEYS or label.startswith("_") or not label:
            raise ArgumentError(f"{label!r} cannot be a RAM label: the infos use that key.")
    return {label: whole(0, 127)(f"{name}[{label!r}]", at) for label, at in labels.items()}


ENV_OPTIONS: dict[str, Check] = {
    "profile": one_of("gymnasium", "sb3", "sb3_v5", "cleanrl", "envpool", "ale"),
    "engine": one_of("auto", "native", "ale"),
    "autoreset_mode": one_of(NEXT_STEP, SAME_STEP, DISABLED),
    "frame_skip": whole(1, limits.FRAME_SKIP),
    "env_frame_skip": _env_frame_skip,
    "frame_stack": whole(1, limits.FRAME_STACK),
    "screen_size": _screen_size,
    "interpolation": one_of("area", "linear"),
    "obs_type": one_of("grayscale", "rgb", "ram"),
    "pooling": one_of("max", "mean", "none"),
    "noop_max": whole(0, limits.NOOP_MAX),
    "fire_reset": flag,
    "episodic_life": flag,
    "clip_rewards": flag,
    "after_life_loss": one_of("continue", "restart"),
    "repeat_action_probability": real(0, 1),
    "max_episode_frames": whole(1),
    "full_action_space": flag,
    "mode": _per_env,
    "difficulty": _per_env,
    "continuous": flag,
    "continuous_action_threshold": real(0, 1),
    "info_ram": flag,
    "info_rgb": flag,
    "ram_labels": _ram_labels,
    "render_mode": one_of("rgb_array"),
    "env_kwargs": _keywords,
}
_NONE_IS_A_VALUE = ("screen_size", "max_episode_frames", "frame_stack")
"""Only for envs that are not Atari does `frame_stack` take it."""
_OFF: dict[str, object] = {
    "autoreset_mode": DISABLED,
    "frame_skip": 1,
    "frame_stack": 1,
    "pooling": "none",
    "noop_max": 0,
    "repeat_action_probability": 0,
    "timeout": 10**9,
    **{name: False for name, check in ENV_OPTIONS.items() if check is flag},
    **dict.fromkeys(("recover", "pin_workers", "allow_pickle"), False),
}
"""The value that turns each option off. None could be taken for that, or for the default."""


def refuse_none(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        if value is None and name in _OFF:
            raise ArgumentTypeError(
                f"{name} cannot be None. Pass {name}={_OFF[name]!r} to turn it off, or leave it "
                "out for the default."
            )


def check_options(
    options: Mapping[str, Any], other_names: Iterable[str] = (), otherwise: str = ""
) -> dict[str, Any]:
    """The options as plain data, less those that None leaves at their default.

    `otherwise` is the advice for an unknown option that is like no other.
    """
    checked: dict[str, Any] = {}
    for name, value in options.items():
        if name not in ENV_OPTIONS:
            advice = hint(str(name), [*ENV_OPTIONS, *other_names]) or f" {otherwise}"
            raise ArgumentTypeError(f"Unknown option {name!r}.{advice}".strip())
        if value is not None:
            checked[name] = ENV_OPTIONS[name](name, value)
        elif name in _NONE_IS_A_VALUE:
            checked[name] = None
        else:
            refuse_none({name: value})
    return checked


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
