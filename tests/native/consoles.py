"""Native consoles for tests, on real ROMs and on made-up ones."""

import os
import platform
from itertools import pairwise
from pathlib import Path
from unittest import mock

import numpy as np

from envserver.atari.pixels import FrameFormat, KernelPainter
from envserver.engines.base import GAME_OVER, ConsoleConfig, LifeStop
from envserver.engines.native import NativeEngine
from envserver_client.catalogue.games import GAMES

FRAME_FORMAT = FrameFormat(
    colour=False, size=(84, 84), pooling="max", order="gray_first", rows=None
)

# This asks the system and not the engine, so that an engine that misses AVX2 fails its tests.
_CPU_INFO = Path("/proc/cpuinfo")
HAS_AVX2 = platform.machine() == "x86_64" and _CPU_INFO.exists() and "avx2" in _CPU_INFO.read_text()
FAST_PATHS = {
    "machine_code": platform.machine() in ("x86_64", "aarch64", "arm64"),
    "avx2_video": HAS_AVX2,
    "avx2_painter": HAS_AVX2,
}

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
    # `make_painter` caches its painters, and a painter keeps the kernel that it was made with.
    painter = KernelPainter(FRAME_FORMAT, game.tv, game.height)
    return ConsoleConfig(name, rom or game.read_rom(), str(game.rom_path), None, None, painter)


def started(
    name, rom=None, *, count=1, portable=False, translator=True, line_cache=True, sticky=0.25
):
    """An engine whose consoles have each begun a game. `portable` runs plain C alone."""
    with mock.patch.dict(
        os.environ,
        ENVSERVER_PORTABLE="1" if portable else "0",
        ENVSERVER_NO_TRANSLATOR="0" if translator else "1",
        ENVSERVER_NO_LINE_CACHE="0" if line_cache else "1",
    ):
        engine = NativeEngine([console(name, rom)] * count, sticky)
    for index in range(count):
        engine.seed(index, index)
        engine.new_game(index)
    return engine


def step(engine, action, frames=4):
    count = len(engine.status)
    actions = np.broadcast_to(np.asarray(action, np.uint8), count)
    return engine.run(np.arange(count), actions, frames, LifeStop.NEVER, capture=True)


def fast_paths(engine):
    """Which fast paths the first console has, and how much its line cache has done."""
    return engine.batch.fast_paths(0)


def every_path(name, rom=None):
    """Engines with every fast path that this processor allows, the portable ones, and none."""
    paths = (False, True), (True, True), (True, False)
    engines = [started(name, rom, portable=portable, translator=on) for portable, on in paths]
    for engine, (portable, translator) in zip(engines, paths, strict=True):
        assert fast_paths(engine)["translator"] == translator
        for path, possible in FAST_PATHS.items():
            assert fast_paths(engine)[path] == (possible and not portable), path
    return engines


def play_alike(engines, steps, seed=0, frames=4):
    """Give engines the same random actions, and compare their whole states after each step."""
    rng = np.random.default_rng(seed)
    for number, action in enumerate(rng.integers(18, size=steps)):
        for engine in engines:
            step(engine, action, frames)
            if engine.status[0, GAME_OVER]:
                engine.new_game(0)
        for place, (one, other) in enumerate(pairwise(engines)):
            same_state = one.save(0) == other.save(0)  # pytest would take minutes to show these
            assert same_state, f"step {number}, engine {place}"
            assert np.array_equal(one.frames[0], other.frames[0]), f"step {number}, engine {place}"
