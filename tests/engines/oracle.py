"""Plain ale-py, with its own sticky actions, to hold an engine against."""

from functools import cache

import numpy as np
import pytest
from ale_py import ALEInterface, LoggerMode

from envserver.engines import base
from envserver.engines.base import ConsoleConfig, LifeStop, PictureSlot
from envserver_client.catalogue.games import GAMES

ALEInterface.setLoggerMode(LoggerMode.Error)

both_engines = pytest.mark.parametrize("name", ["ale", "native"])


@cache
def console(game, mode=None, difficulty=None, painter=None):
    facts = GAMES[game]
    return ConsoleConfig(game, facts.read_rom(), str(facts.rom_path), mode, difficulty, painter)


def load_ale(game, seed=0, sticky=0.0, mode=None, difficulty=None):
    ale = ALEInterface()
    ale.setInt("random_seed", int(np.uint32(seed).astype(np.int32)))
    ale.setFloat("repeat_action_probability", sticky)
    ale.loadROM(str(GAMES[game].rom_path))
    if mode is not None:
        ale.setMode(mode)
    if difficulty is not None:
        ale.setDifficulty(difficulty)
    return ale


def run(engine, action, frames=4, life_stop=LifeStop.NEVER, capture=True, index=0, strength=None):
    """Run one console."""
    strengths = None if strength is None else np.array([strength], np.float32)
    actions = np.array([action], np.uint8)
    return engine.run(np.array([index]), actions, frames, life_stop, capture, strengths)


def assert_same(engine, ale, index=0):
    status = engine.status[index]
    assert status[base.FRAME_NUMBER] == ale.getFrameNumber()
    assert status[base.EPISODE_FRAME] == ale.getEpisodeFrameNumber()
    assert status[base.LIVES] == ale.lives()
    assert status[base.GAME_OVER] == ale.game_over(with_truncation=False)
    assert np.array_equal(engine.ram[index], ale.getRAM())
    assert np.array_equal(engine.picture(index, PictureSlot.SCREEN), ale.getScreen())


def play_both(engine, ale, actions, frames=4, index=0):
    """Play the same actions on both, and compare after each."""
    for action in actions:
        run(engine, action, frames, index=index)
        reward = sum(ale.act(int(action)) for _ in range(engine.status[index, base.PLAYED]))
        assert engine.status[index, base.REWARD] == reward
        assert_same(engine, ale, index)


def random_actions(count, seed=0):
    return np.random.default_rng(seed).integers(18, size=count).tolist()


def view(engine, index=0):
    """All that a caller can see of a console, but for its painted frame."""
    slots = PictureSlot.SCREEN, PictureSlot.FIRST, PictureSlot.SECOND
    pictures = (engine.picture(index, slot).tobytes() for slot in slots)
    return engine.status[index].tolist(), engine.ram[index].tobytes(), *pictures
