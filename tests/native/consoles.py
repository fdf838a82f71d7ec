"""Native consoles for tests, on real ROMs and on made-up ones."""

import os
from unittest import mock

import numpy as np

from envserver.engines.base import ConsoleConfig, LifeStop
from envserver.engines.native import NativeEngine
from envserver.envs.games import GAMES
from envserver.envs.pixels import FrameFormat, make_painter

LOOK = FrameFormat(colour=False, size=(84, 84), pooling="max", order="gray_first", rows=None)

# A game for each kind of cartridge, none of which has a menu to get through.
CARTRIDGES = {
    "2K": "boxing",
    "4K": "seaquest",
    "4K PAL": "laser_gates",
    "F8": "krull",
    "F8SC": "elevator_action",
    "F6": "road_runner",
    "E0": "montezuma_revenge",
    "FE": "robotank",
    "DPC": "pitfall2",
}


def console(name, rom=None):
    game = GAMES[name]
    painter = make_painter(LOOK, game.tv, game.height)
    return ConsoleConfig(name, rom or game.read_rom(), str(game.rom_path), None, None, painter)


def started(name, rom=None, *, count=1, portable=False, sticky=0.25):
    """An engine whose consoles have each begun a game. `portable` runs plain C alone."""
    with mock.patch.dict(os.environ, ENVSERVER_PORTABLE="1" if portable else "0"):
        engine = NativeEngine([console(name, rom)] * count, sticky)
    for index in range(count):
        engine.seed(index, index)
        engine.new_game(index)
    return engine


def step(engine, action, frames=4):
    count = len(engine.status)
    actions = np.broadcast_to(np.asarray(action, np.uint8), count)
    return engine.run(np.arange(count), actions, frames, LifeStop.NEVER, capture=True)
