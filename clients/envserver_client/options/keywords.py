"""What to say when someone passes a keyword of Gymnasium, ale-py, EnvPool or Stable-Baselines3."""

from collections.abc import Iterable
from difflib import get_close_matches

_LIKENESS = 0.75

RENAMED = {
    "terminal_on_life_loss": "episodic_life",
    **dict.fromkeys(("clip_reward", "reward_clip", "reward_clipping"), "clip_rewards"),
    **dict.fromkeys(("frameskip", "skip"), "frame_skip"),
    **dict.fromkeys(("stack_num", "stack_size", "n_stack", "num_stack"), "frame_stack"),
    **dict.fromkeys(("img_height", "img_width", "height", "width", "shape"), "screen_size"),
    **dict.fromkeys(("grayscale", "grayscale_obs", "gray_scale"), "obs_type"),
    **dict.fromkeys(("max_num_frames_per_episode", "max_episode_steps"), "max_episode_frames"),
    **dict.fromkeys(("padding_type", "wrapper_kwargs"), "profile"),
    **dict.fromkeys(("vectorization_mode", "vec_env_cls", "max_concurrency"), "num_workers"),
    "maxpool": "pooling",
    "use_fire_reset": "fire_reset",
    "use_inter_area_resize": "interpolation",
    "action_repeat_probability": "repeat_action_probability",
    "thread_affinity_offset": "pin_workers",
    "n_envs": "num_envs",
}
"""Our option for each."""

_HOW = {
    "screen_size": "screen_size=(width, height)",
    "obs_type": "obs_type='grayscale' or obs_type='rgb'",
    "pooling": "pooling='max' or pooling='none'",
    "interpolation": "interpolation='area' or interpolation='linear'",
    "max_episode_frames": "max_episode_frames, which counts frames and not steps",
    "profile": "profile, which chooses a library's whole preprocessing: 'sb3' pads with zeros",
    "num_workers": "num_workers, which counts processes: 0 runs the envs in this one",
}
_FACTORY = "pass a function that makes an env, in place of the id, with engine='native' for Atari"
_ADVICE = {
    ("max_episode_steps",): (
        "For Atari, use max_episode_frames, which counts frames and not steps. For other envs, use "
        "env_kwargs={'max_episode_steps': ...}."
    ),
    ("seed", "env_seed"): "Pass it to reset(seed=...), as one number or a list.",
    ("id", "game", "task", "task_id", "env", "env_fns"): "The first argument names the envs.",
    ("scale_obs",): "Observations are uint8. Divide them by 255 in your model.",
    ("grayscale_newaxis", "keep_dim"): "Add the axis to the observations: obs[..., None].",
    ("life_loss_info", "zero_discount_on_life_loss"): (
        "Leave it out. info['life_lost'] shows each lost life, and changes nothing in play."
    ),
    ("sticky_actions", "sticky"): "Use repeat_action_probability=0.25, or 0 for none.",
    ("num_players",): "Leave it out. Every game has one player.",
    ("copy", "shared_memory"): "Leave it out. Results are copies, unless you pass step(out=...).",
    ("context", "daemon", "worker", "vector_kwargs", "vec_env_kwargs"): (
        "Leave it out. envserver starts its own processes, and num_workers says how many."
    ),
    ("observation_mode",): "Leave it out. The envs of a pool must have the same spaces.",
    ("disable_env_checker",): "For envs that are not Atari, put it in env_kwargs.",
    ("wrappers", "wrapper_class", "repeat_action_duration", "sound_obs"): (
        f"To build the envs yourself, {_FACTORY}."
    ),
    ("max_num_players", "gym_reset_return_info", "render_env_id"): (
        "It belongs to EnvPool's API, which envserver_client.adapters.envpool has."
    ),
    ("base_path",): "The ROMs come from ale-py, or from the folder in ALE_ROMS_DIR.",
    ("start_index", "monitor_dir", "monitor_kwargs", "channels_order"): (
        "It belongs to Stable-Baselines3's API, which envserver_client.adapters.sb3 has."
    ),
}
ADVICE = {
    **{name: f"Use {_HOW.get(ours, ours)}." for name, ours in RENAMED.items()},
    **{name: text for names, text in _ADVICE.items() for name in names},
}


def hint(name: str, options: Iterable[str]) -> str:
    """A sentence for an unknown option, with a leading space, or '' if nothing is like it."""
    close = get_close_matches(name.lower()[:100], [*options, *ADVICE], 1, _LIKENESS)
    if not close:
        return ""
    return f" {ADVICE[close[0]]}" if close[0] in ADVICE else f" Did you mean {close[0]!r}?"


_STATES = "snapshot() and restore() for states"
_OUR_WAYS = (
    "lives() or info['lives'] for lives, get_attr('ram') or info_ram=True for RAM, render() for "
    f"the screen, {_STATES}, and call('get_action_meanings') for the actions' names"
)
_OF_SINGLE_ENVS = {
    *("ale", "env", "envs", "env_fns", "unwrapped", "get_action_meanings", "get_keys_to_action"),
    *("clone_state", "restore_state", "clone_full_state", "restore_full_state"),
    *("getRAM", "getScreen", "getScreenRGB", "getScreenGrayscale", "cloneState", "restoreState"),
}


def attribute_hint(name: str, pool: str = "The pool") -> str:
    """For an attribute by which people reach into a single env; otherwise ''."""
    if name not in _OF_SINGLE_ENVS:
        return ""
    return f" A pool does not expose its single envs or their emulators. {pool} has {_OUR_WAYS}."


def no_attribute(owner: object, name: str, pool: str = "The pool") -> AttributeError:
    missing = f"{type(owner).__name__!r} object has no attribute {name!r}."
    return AttributeError(missing + attribute_hint(name, pool))
