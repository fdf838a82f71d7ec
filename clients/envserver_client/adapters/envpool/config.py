"""EnvPool's configuration keys, as envserver's options."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypedDict, get_args

import numpy as np

from envserver_client import limits
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.declared import (
    ENV_OPTIONS,
    AddressOption,
    EngineOption,
    RamOption,
    ServerOptions,
)
from envserver_client.options.keywords import RENAMED, hint
from envserver_client.options.settings import flag, one_of, whole


class _Keys(TypedDict, total=False):
    """Each has its type, its meaning and its default."""

    num_envs: Annotated[int, "The number of envs.", 1]
    batch_size: Annotated[int, "recv returns this many envs. With 0 it returns all.", 0]
    num_threads: Annotated[
        int, "The workers or, with num_workers=0, the threads. 0 fills the cores.", 0
    ]
    thread_affinity_offset: Annotated[int, "Ignored, since envserver places its own threads.", -1]
    seed: Annotated[int | Sequence[int], "Env i gets seed + i, or the i-th of a list.", 42]
    env_seed: Annotated[Sequence[int], "A seed for each env, in place of seed.", []]
    gym_reset_return_info: Annotated[bool, "Whether the gym flavour's reset gives infos.", False]
    max_episode_steps: Annotated[int, "The steps after which a game is truncated.", 27_000]
    stack_num: Annotated[int, "The number of frames in an observation.", 4]
    frame_skip: Annotated[int, "The number of frames for which each action is held.", 4]
    noop_max: Annotated[int, "The limit on the no-op frames that start a game.", 30]
    use_fire_reset: Annotated[bool, "Whether a reset presses FIRE.", True]
    episodic_life: Annotated[bool, "Whether a lost life ends the episode.", False]
    reward_clip: Annotated[bool, "Whether each reward is replaced by its sign.", False]
    zero_discount_on_life_loss: Annotated[
        bool, "Whether a lost life has no discount in the dm flavour.", False
    ]
    img_height: Annotated[int, "The height of a frame.", 84]
    img_width: Annotated[int, "The width of a frame.", 84]
    gray_scale: Annotated[bool, "Whether frames are gray, and not in colour.", True]
    use_inter_area_resize: Annotated[
        bool, "Whether frames are resized by area, and not linearly.", True
    ]
    mode: Annotated[int, "The game's variant, or -1 for its default.", -1]
    difficulty: Annotated[int, "The game's difficulty, or -1 for its default.", -1]
    full_action_space: Annotated[bool, "Whether to offer all 18 actions.", False]
    repeat_action_probability: Annotated[float, "The probability of a sticky action.", 0.0]
    render_mode: Annotated[
        Literal["rgb_array", "human"] | None, "With human, render draws a window.", None
    ]
    render_env_id: Annotated[int, "The env that render shows by default.", 0]


class _FixedKeys(TypedDict, total=False):
    max_num_players: Annotated[Literal[1], "It can only be 1.", 1]
    render_width: Annotated[Literal[0], "It can only be 0.", 0]
    render_height: Annotated[Literal[0], "It can only be 0.", 0]
    render_camera_id: Annotated[Literal[-1], "It can only be -1.", -1]


class Config(_Keys, _FixedKeys, AddressOption, EngineOption, RamOption, ServerOptions, total=False):
    """EnvPool's keys for Atari, and envserver's options that say where the envs run."""


def _defaults(keys: type) -> dict[str, Any]:
    return {name: get_args(hint)[2] for name, hint in keys.__annotations__.items()}


_DEFAULTS, _FIXED = _defaults(_Keys), _defaults(_FixedKeys)
_OURS = [name for name in Config.__annotations__ if name not in _DEFAULTS | _FIXED]
_SEED = whole(-(2**31), 2**32 - 1)
_KEYS = {
    "frame_stack": "stack_num",
    "clip_rewards": "reward_clip",
    "fire_reset": "use_fire_reset",
    "screen_size": "img_height and img_width",
    "obs_type": "gray_scale",
    "interpolation": "use_inter_area_resize",
    "max_episode_frames": "max_episode_steps, which counts steps and not frames",
}
"""EnvPool's for our options, where they differ."""


def _hint(name: str) -> str:
    ours = RENAMED.get(name, name)
    if ours in (*_KEYS, *_DEFAULTS, *_OURS):
        return f" Use {_KEYS.get(ours, ours)}."
    if ours in ENV_OPTIONS:
        return f" EnvPool has nothing like it, but envserver.make() has {ours}."
    return hint(name, [*_DEFAULTS, *_OURS])


def read_config(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """EnvPool's whole configuration, and the keywords that open such a pool."""
    for name, value in given.items():
        if name not in (*_DEFAULTS, *_FIXED, *_OURS):
            raise ArgumentTypeError(f"Unknown EnvPool option {name!r}.{_hint(name)}")
        if name in _FIXED and value != _FIXED[name]:
            raise ArgumentError(f"{name} can only be {_FIXED[name]}, not {value!r}.")
    config = {name: given.get(name, default) for name, default in {**_DEFAULTS, **_FIXED}.items()}

    def number(name: str, low: int, high: int = 2**31) -> int:
        return int(whole(low, high)(name, config[name]))

    def switch(name: str) -> bool:
        return flag(name, config[name])

    count, skip = number("num_envs", 1, limits.ENVS), number("frame_skip", 1, limits.FRAME_SKIP)
    config["batch_size"] = number("batch_size", 0) or count
    threads = min(number("num_threads", 0), count, limits.WORKERS) or None
    in_process = given.get("num_workers") == 0
    options = {
        "address": None,
        "profile": "envpool",
        "info_ram": True,
        "num_envs": count,
        "batch_size": config["batch_size"],
        "num_threads" if in_process else "num_workers": threads,
        "max_episode_frames": number("max_episode_steps", 1) * skip,
        "frame_stack": number("stack_num", 1, limits.FRAME_STACK),
        "frame_skip": skip,
        "fire_reset": switch("use_fire_reset"),
        "clip_rewards": switch("reward_clip"),
        "screen_size": [
            number(f"img_{side}", 1, limits.SCREEN_SIZE) for side in ("width", "height")
        ],
        "obs_type": "grayscale" if switch("gray_scale") else "rgb",
        "interpolation": "area" if switch("use_inter_area_resize") else "linear",
    }
    for name in ("mode", "difficulty"):
        options[name] = None if number(name, -1) == -1 else config[name]
    same = "noop_max", "episodic_life", "full_action_space", "repeat_action_probability"
    options.update({name: config[name] for name in same})
    if config["render_mode"] is not None:
        config["render_mode"] = one_of("rgb_array", "human")("render_mode", config["render_mode"])
    return config, {**options, **{name: given[name] for name in _OURS if name in given}}


def read_seeds(config: dict[str, Any]) -> list[int | None]:
    """A seed for each env. EnvPool's are signed, and only their 32 bits count."""
    seed, count = (
        config["env_seed"] if len(config["env_seed"]) else config["seed"],
        config["num_envs"],
    )
    if np.ndim(seed) == 0:
        seed = [_SEED("seed", seed) + env for env in range(count)]
    elif len(seed := [_SEED("seed", each) for each in seed]) != count:
        raise ArgumentError(f"There are {len(seed)} seeds for {count} envs.")
    return [each % 2**32 for each in seed]
