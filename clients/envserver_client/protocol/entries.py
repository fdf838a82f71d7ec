"""Infos and metadata: an entry that cannot arrive as itself is left out, and the rest arrive."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from envserver_client.errors import ArgumentTypeError, EnvServerError

_MOST_LEVELS = 16
_NAME_LENGTH = 100


def sift(
    entries: dict[Any, Any],
    name: str,
    convert: Callable[[Any], Any],
    warn: Callable[[str], None],
    inside: tuple[int, ...] = (),
) -> dict[Any, Any]:
    """The converted entries, also of inner dicts, less those for which `convert` raises.

    The first sentence of a warning is the same whenever it is about the same entry.
    """
    kept, inside = type(entries)(), (*inside, id(entries))
    for key, value in entries.items():
        where = f"{name}[{key!r}]"
        try:
            if id(value) in inside:
                raise ArgumentTypeError("It is a dict that holds itself.")
            if type(value) in (dict, OrderedDict) and len(inside) < _MOST_LEVELS:
                kept[convert(key)] = sift(value, where, convert, warn, inside)
            else:
                kept[convert(key)] = convert(value)
        except EnvServerError as error:
            warn(f"The envs' {where[:_NAME_LENGTH]} is left out. {error}")
    return kept
