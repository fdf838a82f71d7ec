"""Moves a saved console of the ale engine to the native one, by playing its game again there.

Pools with continuous actions used the ale engine in version 0.1, and their states still open.
"""

import numpy as np

from envserver.engines.alepy import input_log, snapshot
from envserver.engines.alepy.state import ram_of
from envserver.engines.base import SCREEN_WIDTH, ConsoleConfig
from envserver.engines.native import NativeEngine
from envserver.native import _core
from envserver_client.catalogue.games import GAMES

_INDICES = bytes(range(256)) + b"\0"


def as_native(state: bytes, sticky: float) -> tuple[bytes, float]:
    """The native console's file, and the paddle's strength that may stick."""
    identity, saved = snapshot.read(state)
    game, log = GAMES[identity["game"]], saved.input_log
    config = ConsoleConfig(game.rom_id, game.read_rom(), "", None, None, None)
    batch = NativeEngine([config], sticky).batch
    console = _core.AleConsole(batch, 0, game.md5, log.seed, 1, 0, -(2**31), 2**31 - 1)
    console.set_switches(identity["mode"], identity["difficulty"])
    if not log.complete:
        console.restore(log.keyframe, True)
    elif log.origin:
        console.restore(log.origin, True)
        console.reset()
    records = bytes(log.records[0 if log.complete else log.keyframe_at :])

    def press(action: int, strength: float) -> int:
        return console.act(action, strength, True)

    list(input_log.replay(records, press, console.poke))
    console.draw(_INDICES, screen := np.empty((game.height, SCREEN_WIDTH), np.uint8))
    if screen.tobytes() != saved.screen or console.ram() != ram_of(saved.ale_state):
        raise ValueError("the native engine does not reach it. Open the pool with engine='ale'")
    status, held = np.array(saved.status, np.int64).tobytes(), b"".join(saved.held)
    return console.console_file(saved.action, status, saved.generator, held), saved.strength
