"""Which ROMs, modes and difficulties the native engine has been seen to play exactly as ALE does.

`verified.json` maps a ROM's MD5 to its game and to the modes and difficulties that passed, in every
pairing. A ROM is listed only if its defaults passed too. `make verify-long` writes the file.
"""

import hashlib
import json
from functools import cache
from pathlib import Path
from typing import TypedDict

LIST_PATH = Path(__file__).with_suffix(".json")


class Entry(TypedDict):
    game: str
    modes: list[int]
    difficulties: list[int]


def read_list(path: Path) -> dict[str, Entry]:
    entries: dict[str, Entry] = json.loads(path.read_bytes())
    return entries


def write_list(path: Path, entries: dict[str, Entry]) -> None:
    """Each game gets one line, in the order of their names, so that a change is easy to read."""
    ordered = sorted(entries.items(), key=lambda item: item[1]["game"])
    lines = ",\n".join(f'"{md5}": {json.dumps(entry)}' for md5, entry in ordered)
    path.write_text(f"{{\n{lines}\n}}\n")


@cache
def _entries() -> dict[str, Entry]:
    return read_list(LIST_PATH)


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
