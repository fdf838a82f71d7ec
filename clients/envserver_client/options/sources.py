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

from envserver_client import limits
from envserver_client.catalogue.games import GAMES, ID_KEYWORDS, parse_id
from envserver_client.errors import ArgumentError, ArgumentTypeError
from envserver_client.options.settings import text
from envserver_client.protocol import pickles
from envserver_client.protocol.specs import ATARI_ENV, essence, fingerprint

_ROM_SUFFIXES = (".bin", ".a26", ".rom")
_LARGEST_ROM = 1 << 20
_LARGEST_UNNAMED_SPEC = 1 << 20
_FILE_NAME_LENGTH = 100
_OUR_ATARI_ENV = "envserver.ale.env:AtariEnv"


def read_sources(env_id: Any) -> list[Any]:
    """Ids and factories. A ROM file becomes the id `NAME#MD5`, since the server cannot read it."""
    given = list(env_id) if isinstance(env_id, list | tuple) else [env_id]
    if not given or not all(
        isinstance(each, str | os.PathLike) or callable(each) for each in given
    ):
        raise ArgumentTypeError(f"Expected an env id, a factory or a list of them, not {env_id!r}.")
    ids = {each: _read_id(each) for each in {each for each in given if not callable(each)}}
    for each in ids:
        if isinstance(each, str) and parse_id(each)[0] is not None:
            check_stock_game(each)
    return [each if callable(each) else ids[each] for each in given]


def check_stock_game(env_id: str) -> None:
    """An Atari pool plays the game that an id names, and never asks Gymnasium's registry."""
    spec = gymnasium.registry.get(env_id)
    if spec is not None and not _is_stock_game(spec):
        raise ArgumentError(
            f"Your program has registered {env_id!r} in its own way, and an Atari pool would "
            "ignore that. Leave the id as ale-py has it and give the changes as options, or pass "
            f"the factory lambda: gymnasium.make({env_id!r})."
        )


def _is_stock_game(spec: EnvSpec) -> bool:
    """Whether it is as ale-py or envserver registers it."""
    entry_point, keywords, limit, wrappers = essence(spec)
    game = GAMES.get(str(keywords.pop("game", None)))
    if game is None or entry_point not in (ATARI_ENV, _OUR_ATARI_ENV) or limit or wrappers:
        return False
    stock = ID_KEYWORDS.get(f"{spec.name.removeprefix(game.name)}-v{spec.version}", {})
    named_so = spec.name.startswith(game.name) and bool(stock)
    return named_so and repr(keywords) == repr(dict(sorted(stock.items())))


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


def registered_specs(sources: Sequence[Any]) -> dict[str, list[Any]]:
    """What this program has registered and the workers may need, by id.

    Each has its fingerprint, its pickle or nothing, and whether the pool names it. A factory may
    ask for any id.
    """
    ids = {each for each in sources if isinstance(each, str)}
    after_modules = {each.rpartition(":")[2] for each in ids if ":" in each}
    any_id = any(map(callable, sources))
    specs = {}
    for env_id, spec in gymnasium.registry.copy().items():
        # After a module, an id may leave out its version.
        named = env_id in ids or not after_modules.isdisjoint((env_id, env_id.rpartition("-v")[0]))
        if (named or any_id) and not (spec.namespace == "envserver" and _is_stock_game(spec)):
            data = _pickled(spec)
            small = named or len(data) <= _LARGEST_UNNAMED_SPEC
            mark = fingerprint(spec)
            specs[env_id] = [mark, data, named] if small else [b"", b"", named]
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
