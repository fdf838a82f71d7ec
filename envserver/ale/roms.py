"""What a ROM file is, and whether ale-py would survive loading it."""

import hashlib
import subprocess
import sys
from functools import cache
from pathlib import Path

from envserver_client.catalogue.games import GAMES, Game

_BY_MD5 = {game.md5: game for game in GAMES.values()}
_TRIAL = (
    "import sys; from ale_py._ale_py import ALEInterface, LoggerMode;"
    "ALEInterface.setLoggerMode(LoggerMode.Error); ALEInterface().loadROM(sys.argv[1])"
)


def read_rom(path: str) -> tuple[bytes, Game | None]:
    """The ROM, and its game if the native engine knows it. Raises where ALE would exit."""
    try:
        rom = Path(path).read_bytes()
    except OSError as error:
        raise RuntimeError(f"Cannot read the ROM file {path!r}: {error.strerror}.") from None
    md5 = hashlib.md5(rom, usedforsecurity=False).hexdigest()
    game = _BY_MD5.get(md5)
    # ALE also picks a game's rules by the file's name, whatever is in it.
    if game is not None and GAMES.get(Path(path).stem.lower(), game) is game:
        return rom, game
    if not _loads(path, md5):
        raise RuntimeError(
            f"ALE cannot load the ROM file {path!r}, whose MD5 is {md5}. It must be one of ALE's "
            "single-player games, or a version of one that has its name, such as pong.bin."
        )
    return rom, None


@cache
def _loads(path: str, md5: str) -> bool:
    return not subprocess.run([sys.executable, "-c", _TRIAL, path], capture_output=True).returncode
