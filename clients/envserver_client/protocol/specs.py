"""Gymnasium's `EnvSpec`s, as far as plain data can tell of them."""

import sys
from typing import Any

from gymnasium.envs.registration import EnvSpec

from envserver_client.errors import ArgumentTypeError
from envserver_client.protocol.values import pack_exactly

ATARI_ENV = "ale_py.env:AtariEnv"
_ATARI_ALIASES = ("ale_py:AtariEnv", "shimmy.atari_env:AtariEnv")
"""Shimmy registers the games for Gymnasium 0.29."""


def essence(spec: EnvSpec) -> list[Any]:
    """The entry point, keywords, time limit and wrappers: all that decides how an env behaves.

    Gymnasium's releases differ in the other fields, even for an id that nobody has changed.
    """
    entry_point, keywords = _name_of(spec.entry_point), dict(spec.kwargs)
    if entry_point in _ATARI_ALIASES:
        entry_point = ATARI_ENV
    if entry_point == ATARI_ENV and keywords.get("obs_type") == "rgb":  # the default
        del keywords["obs_type"]
    wrappers: list[Any] = [[each.entry_point, each.kwargs] for each in spec.additional_wrappers]
    wrappers += [name for name in ("autoreset", "apply_api_compatibility") if vars(spec).get(name)]
    return [entry_point, dict(sorted(keywords.items())), spec.max_episode_steps, wrappers]


def fingerprint(spec: EnvSpec) -> bytes:
    """The `essence`, to compare with another program's. It is empty unless that is plain data."""
    try:
        return pack_exactly(essence(spec))
    except ArgumentTypeError:
        return b""


def _name_of(entry_point: Any) -> Any:
    """A class or a function goes by its name, if that would find it in another program."""
    module, name = (getattr(entry_point, key, "") for key in ("__module__", "__qualname__"))
    if module != "__main__" and name and getattr(sys.modules.get(module), name, 0) is entry_point:
        return f"{module}:{name}"
    return entry_point
