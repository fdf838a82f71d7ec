"""What a pool's envs are made from: ids, ROM files and factories, as the learner names them."""

import hashlib
import os
import pkgutil
from collections.abc import Sequence
from copy import copy
from pathlib import Path
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from envserver_client.protocol import limits, pickles
from envserver_client.protocol.errors import ArgumentError, ArgumentTypeError
from envserver_client.protocol.settings import text

_ROM_SUFFIXES = (".bin", ".a26", ".rom")
_LARGEST_ROM = 1 << 20
_LARGEST_UNNAMED_SPEC = 1 << 20
_FILE_NAME_LENGTH = 100


def read_sources(env_id: Any) -> list[Any]:
    """Ids and factories. A ROM file becomes the id `NAME#MD5`, since the server cannot read it."""
    given = list(env_id) if isinstance(env_id, list | tuple) else [env_id]
    if not given or not all(
        isinstance(each, str | os.PathLike) or callable(each) for each in given
    ):
        raise ArgumentTypeError(f"Expected an env id, a factory or a list of them, not {env_id!r}.")
    ids = {each: _read_id(each) for each in {each for each in given if not callable(each)}}
    return [each if callable(each) else ids[each] for each in given]


def _read_id(given: str | os.PathLike[str]) -> str:
    name = os.fsdecode(given)
    path = Path(os.path.expanduser(name))
    like_a_rom = path.suffix.lower() in _ROM_SUFFIXES
    like_a_path = bool(path.suffix) or os.sep in name
    if isinstance(given, str) and not like_a_rom and not (like_a_path and os.path.isfile(path)):
        return text("An env id", name)
    if like_a_rom and name == path.name and not os.path.exists(path):
        return text("An env id", path.stem)  # a file of ale-py's, such as breakout.bin
    try:
        if path.exists() and not path.is_file():
            raise ArgumentError(f"{name!r} is not a file, so it cannot be a ROM.")
        with path.open("rb") as file:
            digest = hashlib.md5(file.read(_LARGEST_ROM), usedforsecurity=False).hexdigest()
    except (OSError, ValueError) as error:
        raise ArgumentError(f"Cannot read the ROM {name!r}: {error}") from None
    return text("An env id", f"{path.name[:_FILE_NAME_LENGTH]}#{digest}")


def label(sources: Sequence[Any]) -> str:
    """What the status calls these envs."""
    names = (
        each.partition("#")[0] if isinstance(each, str) else getattr(each, "__name__", "factory")
        for each in sources
    )
    return ", ".join(dict.fromkeys(names))[: limits.NAME_LENGTH]


def registered_specs(sources: Sequence[Any]) -> dict[str, bytes]:
    """What this program has registered and the workers may need, pickled, by id.

    A factory may ask for any id. A spec that cannot be pickled is empty.
    """
    named = {each for each in sources if isinstance(each, str)}
    any_id = any(map(callable, sources))
    specs = {}
    for env_id, spec in gymnasium.registry.copy().items():
        if spec.namespace != "envserver" and (env_id in named or any_id):
            data = _pickled(spec)
            if env_id in named or len(data) <= _LARGEST_UNNAMED_SPEC:
                specs[env_id] = data
    return specs


def _pickled(spec: EnvSpec) -> bytes:
    try:
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            entry_point = pkgutil.resolve_name(spec.entry_point)  # a worker has another __main__
            spec = copy(spec)
            spec.entry_point = entry_point
        return pickles.dump_for_worker(spec)
    except (ArgumentTypeError, AttributeError):
        return b""
