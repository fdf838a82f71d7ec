"""The published protocols for Atari, as options. docs/evaluation.md names their sources."""

from collections.abc import Mapping
from typing import Any

_OPTIONS = (
    "noop_max",
    "repeat_action_probability",
    "full_action_space",
    "frame_skip",
    "max_episode_frames",
)
PROTOCOLS: dict[str, dict[str, Any]] = {
    name: dict(zip(_OPTIONS, values, strict=True))
    for name, values in {
        "mnih2015": (30, 0.0, False, 4, 18_000),
        "wang2016": (30, 0.0, False, 4, 108_000),
        "machado2018": (0, 0.25, True, 5, 18_000),
        "dopamine": (0, 0.25, False, 4, 108_000),
        "atari100k": (30, 0.0, False, 4, 108_000),
    }.items()
}
_IN_ALL = {
    "env_frame_skip": 1,
    "fire_reset": False,
    "episodic_life": False,
    "continuous": False,
    "mode": None,
    "difficulty": None,
}
"""What every protocol takes for granted."""


def departures(protocol: str, settings: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The settings of an evaluation that are not the protocol's."""
    wanted = {**PROTOCOLS[protocol], **_IN_ALL}
    if settings.get("after_life_loss") == "restart":  # `evaluate` then switches it off
        del wanted["episodic_life"]
    return {
        name: {"used": settings[name], "protocol": value}
        for name, value in wanted.items()
        if settings.get(name, value) != value
    }


def followed(settings: Mapping[str, Any]) -> str | None:
    """The protocol that was asked for, or else the first that these settings follow."""
    if settings.get("protocol") in PROTOCOLS:
        return str(settings["protocol"])
    fitting = (name for name in PROTOCOLS if not departures(name, settings))
    return next(fitting, None) if settings.keys() >= set(_OPTIONS) else None
