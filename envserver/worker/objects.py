"""Packing what users' envs return, which may be any object."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import Space

from envserver_client.protocol import pickles, values
from envserver_client.protocol.errors import AccessError

_MOST_WARNINGS = 8  # they travel in a reply's header
_NAME_LENGTH = 60
_CONSENT = "connect(..., allow_pickle=True)"


class ObjectPacker:
    def __init__(self, allowed: bool, same_python: bool) -> None:
        """`allowed` is the learner's consent to pickles."""
        self._allowed, self._same_python = allowed, same_python
        self._replaced: dict[int, str] = {}
        """By the id of each object that has a stand-in: what became of it, and why."""
        self._warnings: dict[str, None] = {}

    def pack(self, value: object, name: str = "") -> bytes:
        """`name` is what a warning calls the value."""
        self._replaced.clear()
        packed = values.pack(value, self._stand_in, exact=True)
        if self._replaced:
            for where, item in self._find(value, name):
                kind = type(item).__qualname__[:_NAME_LENGTH]
                fate = self._replaced[id(item)]
                self._warnings[f"The envs' {where[:_NAME_LENGTH]} is a {kind}, {fate}"] = None
        return packed

    def take_warnings(self) -> dict[str, list[str]]:
        """Header fields for the reply that holds what has been packed."""
        taken, self._warnings = list(self._warnings)[:_MOST_WARNINGS], {}
        return (
            {"warnings": [each.encode("ascii", "replace").decode() for each in taken]}
            if taken
            else {}
        )

    def check_space(self, space: Space[Any], name: str) -> None:
        """A pool cannot do with a stand-in for a space that is none of Gymnasium's."""

        def stand_in(item: object) -> Any:
            if not isinstance(replacement := self._stand_in(item), str):
                return replacement
            remedy = "It cannot be pickled." if self._allowed else f"It needs {_CONSENT}."
            raise AccessError(f"The envs' {name} has a custom {type(item).__name__}. {remedy}")

        values.pack(space, stand_in, exact=True)

    def _stand_in(self, item: object) -> Any:
        why = f"To get the object itself, use {_CONSENT}."
        if self._allowed:
            try:
                return values.pickled(pickles.dump_for_learner(item, self._same_python))
            except Exception:
                why = "It cannot be pickled."
        plain = values.simplified(item)
        if type(item) is not OrderedDict:
            form = "its repr" if plain is item else f"a {type(plain).__name__}"
            self._replaced[id(item)] = f"and arrives as {form}. {why}"
        return repr(item) if plain is item else plain

    def _find(self, value: object, name: str) -> Iterator[tuple[str, object]]:
        if id(value) in self._replaced:
            yield name, value
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._find(key, f"key in {name}")
                yield from self._find(item, f"{name}[{key!r}]" if name else str(key))
        elif isinstance(value, list | tuple):
            for item in value:
                yield from self._find(item, name)
        elif isinstance(value, np.ndarray) and value.dtype == object:
            yield from self._find(list(value.flat), name)
