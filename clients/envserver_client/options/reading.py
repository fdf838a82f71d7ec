"""Checking a set of options. The client does so, and each worker does again."""

from collections.abc import Mapping
from typing import Any

from envserver_client.errors import ArgumentTypeError
from envserver_client.options.declared import ENV_OPTIONS, POOL_OPTIONS
from envserver_client.options.keywords import hint
from envserver_client.options.settings import DISABLED, flag

_OWN_KEYWORDS = " The keywords of an env that is not Atari go in env_kwargs."
_MOST_NAMED = 20
_FACTS = "game", "rom_md5", "versions", "c_extension", "executable_memory", "action_counts"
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


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The envs' options as plain data, less those that None leaves at their default."""
    if unknown := [name for name in options if name not in ENV_OPTIONS]:
        raise ArgumentTypeError(_unknown(unknown))
    checked: dict[str, Any] = {}
    for name, value in options.items():
        if value is not None:
            checked[name] = ENV_OPTIONS[name](name, value)
        elif name in _NONE_IS_A_VALUE:
            checked[name] = None
        else:
            refuse_none({name: value})
    return checked


def _unknown(names: list[str]) -> str:
    known = [*ENV_OPTIONS, *POOL_OPTIONS, "num_envs"]
    return "\n".join(
        f"Unknown option {name!r:.100}.{hint(str(name), known) or _OWN_KEYWORDS}"
        for name in names[:_MOST_NAMED]
    )


def without_facts(options: Mapping[str, Any]) -> dict[str, Any]:
    """A pool's `settings` are options too, but for the facts that the pool has added to them."""
    facts = _FACTS if "versions" in options else ()
    kept = {name: value for name, value in options.items() if name not in facts}
    if facts and kept.get("engine") == "gymnasium":
        del kept["engine"]
    return kept
