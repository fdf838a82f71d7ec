"""EnvPool's configuration keys, as envserver's options."""

from typing import Any

import numpy as np

from envserver_client import limits
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.declared import ENV_OPTIONS
from envserver_client.options.keywords import RENAMED, hint
from envserver_client.options.settings import flag, one_of, whole

_DEFAULTS: dict[str, Any] = {
    "num_envs": 1,
    "batch_size": 0,
    "num_threads": 0,
    "thread_affinity_offset": -1,  # taken and ignored: envserver places its own workers and threads
    "seed": 42,
    "env_seed": [],
    "gym_reset_return_info": False,
    "max_episode_steps": 27_000,
    "stack_num": 4,
    "frame_skip": 4,
    "noop_max": 30,
    "use_fire_reset": True,
    "episodic_life": False,
    "reward_clip": False,
    "zero_discount_on_life_loss": False,
    "img_height": 84,
    "img_width": 84,
    "gray_scale": True,
    "use_inter_area_resize": True,
    "mode": -1,
    "difficulty": -1,
    "full_action_space": False,
    "repeat_action_probability": 0.0,
    "render_mode": None,
    "render_env_id": 0,
}
_FIXED = {"max_num_players": 1, "render_width": 0, "render_height": 0, "render_camera_id": -1}
_OURS = (
    *("address", "key", "engine", "num_workers", "timeout", "recover", "relay"),
    *("name", "total_steps", "info_ram", "pin_workers"),
)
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
