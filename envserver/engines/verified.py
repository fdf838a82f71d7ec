"""Which ROMs, modes and difficulties the native engine has been seen to play exactly as ALE does.

`verified.json` maps a ROM's MD5 to its game and to the modes and difficulties that `envserver
verify` passed, in every pairing. A ROM is listed only if its defaults passed too.
"""

import hashlib
import json
from functools import cache
from importlib.resources import files
from typing import TypedDict


class _Entry(TypedDict):
    game: str
    modes: list[int]
    difficulties: list[int]


@cache
def _entries() -> dict[str, _Entry]:
    entries: dict[str, _Entry] = json.loads((files(__package__) / "verified.json").read_bytes())
    return entries


def unverified_reason(rom: bytes, mode: int | None, difficulty: int | None) -> str | None:
    """Why the native engine may not play this, or None if it may. None is the game's default."""
    md5 = hashlib.md5(rom, usedforsecurity=False).hexdigest()
    entry = _entries().get(md5)
    if entry is None:
        return f"the ROM with MD5 {md5} has not been verified against ALE"
    if mode is not None and mode not in entry["modes"]:
        return f"mode {mode} of {entry['game']} has not been verified against ALE"
    if difficulty is not None and difficulty not in entry["difficulties"]:
        return f"difficulty {difficulty} of {entry['game']} has not been verified against ALE"
    return None
