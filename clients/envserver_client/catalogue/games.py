"""The catalogue of games, and the ways in which people write their names.

games.json holds what ale-py reports of each ROM, since asking costs 120 ms a game. A test checks
every entry against ale-py.
"""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

from envserver_client.errors import ArgumentError, EnvServerError, nearest

ALL_ACTIONS = tuple(range(18))
_MOVES = ("UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT")
ACTION_NAMES = ("NOOP", "FIRE", *_MOVES, *(move + "FIRE" for move in _MOVES))

# ale-py ships these ROMs, and ends the process when asked to load one.
_TWO_PLAYER = ("combat", "joust", "mazecraze", "warlords")
_ID = re.compile(r"(?:ale/|envserver/)?(.*?)(-v5|noframeskip-v[04])?", re.DOTALL)
_ROM_FILE = re.compile(r"(.*)#([0-9a-f]{32})", re.DOTALL)
_RETIRED_ID = re.compile(r"(?:ale/)?(.*?)(-ram)?(deterministic|noframeskip)?-v([045])")

_EVERY_ID: dict[str, Any] = {"full_action_space": False, "max_num_frames_per_episode": 108_000}
ID_KEYWORDS: dict[str, dict[str, Any]] = {
    "-v0": {**_EVERY_ID, "frameskip": (2, 5), "repeat_action_probability": 0.25},
    "-v4": {**_EVERY_ID, "frameskip": (2, 5), "repeat_action_probability": 0.0},
    "-v5": {**_EVERY_ID, "frameskip": 4, "repeat_action_probability": 0.25},
    "NoFrameskip-v0": {**_EVERY_ID, "frameskip": 1, "repeat_action_probability": 0.25},
    "NoFrameskip-v4": {**_EVERY_ID, "frameskip": 1, "repeat_action_probability": 0.0},
}
"""What ale-py registers a game with, by the ending of the id."""


@dataclass(frozen=True)
class Game:
    rom_id: str
    md5: str
    height: int
    tv: Literal["ntsc", "pal"]
    actions: tuple[int, ...]
    """The minimal action set, as ALE's codes."""
    modes: tuple[int, ...]
    difficulties: tuple[int, ...]
    legal_actions: tuple[int, ...] = ALL_ACTIONS

    @property
    def name(self) -> str:
        return self.rom_id.title().replace("_", "")

    def fast_id(self, version: int | None) -> str:
        """The id of a pool that has the sticky actions of ale-py's ids of this version."""
        return f"{self.name}NoFrameskip-v{version}" if version in (0, 4) else f"ALE/{self.name}-v5"

    @property
    def rom_path(self) -> Path:
        """Where ale-py keeps the ROM. A native worker finds it without importing ale-py."""
        folder = os.environ.get("ALE_ROMS_DIR")
        if not folder:
            spec = find_spec("ale_py")
            if spec is None or spec.origin is None:
                raise EnvServerError("ale-py, which supplies the ROMs, is not installed.")
            folder = str(Path(spec.origin).with_name("roms"))
        return Path(folder, f"{self.rom_id}.bin")

    def read_rom(self) -> bytes:
        """The ROM. Its hash is checked, because ALE ends the process on a file it does not know."""
        try:
            rom = self.rom_path.read_bytes()
        except OSError as error:
            raise EnvServerError(f"Cannot read the ROM of {self.name}: {error}") from None
        if hashlib.md5(rom, usedforsecurity=False).hexdigest() != self.md5:
            raise EnvServerError(f"{self.rom_path} is not the ROM that ale-py ships; reinstall it.")
        return rom


def _read_catalogue() -> dict[str, Game]:
    games = {}
    for rom_id, fields in json.loads(Path(__file__).with_suffix(".json").read_text()).items():
        for key, value in fields.items():
            if isinstance(value, list):
                fields[key] = tuple(value)
        games[rom_id] = Game(rom_id, **fields)
    return games


GAMES = _read_catalogue()
_BY_NAME = {game.name.lower(): game for game in GAMES.values()}
_BY_MD5 = {game.md5: game for game in GAMES.values()}


def parse_id(env_id: str) -> tuple[Game | None, str]:
    """The game that an id names, if any, and its version: 'v5', 'v4', 'v0' or ''.

    `Breakout-v0` and `Breakout-v4` name no game here. Their random frame skip is Gymnasium's own.
    """
    if file := _ROM_FILE.fullmatch(env_id):  # the client's name for a file on its machine
        if file[2] not in _BY_MD5:
            raise ArgumentError(
                f"The file {file[1]!r} is not one of ALE's ROMs: no game has its MD5, {file[2]}. "
                "`envserver games` lists the games."
            )
        return _BY_MD5[file[2]], ""
    match = _ID.fullmatch(env_id.strip().lower())
    assert match is not None
    name = re.sub(r"[_ ]", "", match[1])
    if name in _TWO_PLAYER:
        raise ArgumentError(f"{env_id!r} is a two-player game, which ALE cannot run for one agent.")
    return _BY_NAME.get(name), (match[2] or "")[-2:]


def retired_id(env_id: str) -> ArgumentError | None:
    """For the `-ram` and `Deterministic` ids, which ale-py no longer has: what stands for them."""
    match = _RETIRED_ID.fullmatch(env_id.strip().lower())
    if match is None or (game := _BY_NAME.get(match[1])) is None:
        return None
    ram, kind, version = match[2], match[3], int(match[4])
    if not ram and kind != "deterministic":
        return None
    skip = {"noframeskip": 1, "deterministic": 3 if game.rom_id == "space_invaders" else 4}
    options = f"frame_skip={skip.get(kind, 4)}"
    if ram:
        options += ", obs_type='ram', frame_stack=1, noop_max=0"
    text = f"ale-py has retired {env_id!r}. Use make({game.fast_id(version)!r}, {options})."
    if kind is None and version != 5:
        plain = f"make('{game.name}-v{version}', env_kwargs={{'obs_type': 'ram'}})"
        text += f" To keep its random frame skip, which is much slower, use {plain}."
    return ArgumentError(text)


def unknown_game(env_id: str) -> ArgumentError:
    if retired := retired_id(env_id):
        return retired
    stem = re.sub(r"(?i)^.*/|(noframeskip|deterministic)?-v\d+$", "", env_id)
    hint = nearest(stem, (game.name for game in GAMES.values()))
    return ArgumentError(f"Unknown game {env_id!r}.{hint} `envserver games` lists them all.")


def find_game(env_id: str) -> Game:
    game, _ = parse_id(env_id)
    if game is None:
        raise unknown_game(env_id)
    return game
