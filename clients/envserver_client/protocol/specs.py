"""Gymnasium's `EnvSpec`s, as far as plain data can tell of them."""

from typing import Any

from gymnasium.envs.registration import EnvSpec, WrapperSpec

SPEC_OUTLINE = "_spec_outline"
"""The attribute by which the client asks for an env's `outline`."""


def outline(spec: object) -> EnvSpec | None:
    """The id, the wrappers, and the keywords that are texts or numbers. It needs no pickle."""
    if not isinstance(spec, EnvSpec):
        return None
    wrappers = tuple(
        WrapperSpec(each.name, each.entry_point, each.kwargs and _simple(each.kwargs))
        for each in spec.additional_wrappers
    )
    entry_point = spec.entry_point if isinstance(spec.entry_point, str) else None
    return EnvSpec(spec.id, entry_point, kwargs=_simple(spec.kwargs), additional_wrappers=wrappers)


def _simple(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in keywords.items() if type(each) in (str, int, float, bool)}
