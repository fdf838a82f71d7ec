"""States that are old, damaged or made up. The sanitizer build runs these too."""

import pickle
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from ale_py import ALEState

import envserver
from envserver_client.catalogue.games import GAMES


def loaded(game):
    ale = envserver.ALEInterface()
    ale.setInt("random_seed", 5)
    ale.loadROM(GAMES[game].rom_path)
    return ale


def played(game):
    ale = loaded(game)
    ale.reset_game()
    for frame in range(300):
        ale.act(frame // 7 % 18)
    return ale


def test_a_state_pickled_in_format_1_still_opens():
    """The file is `pickle.dumps(played("pong").cloneState(True))`. Never write it again."""
    state = pickle.loads(Path(__file__).with_name("pong_state_1.pickle").read_bytes())
    expected, ale = played("pong"), loaded("pong")
    assert state == expected.cloneState(True)
    ale.restoreState(state)
    for each in (ale, expected):
        with pytest.warns(RuntimeWarning, match="paddle strength"):
            each.act(0, 0.5)  # this replays the state's history
        for _ in range(60):
            each.act(0)
    assert np.array_equal(ale.getScreen(), expected.getScreen())


def test_ale_pys_class_can_carry_a_state():
    ale = played("pong")
    state = ale.cloneState()
    carried = ALEState(state.serialize())
    ale.reset_game()
    ale.restoreState(carried)
    assert carried.getEpisodeFrameNumber() == 300
    assert carried == ale.cloneState() == state == type(state)(state.serialize())


def test_damage_is_named_and_changes_nothing():
    ale = played("pong")
    good = ale.cloneState().serialize()
    for place, words in ((43, "version 254"), (200, "damaged"), (len(good) - 10, "damaged")):
        bad = bytearray(good)
        bad[place] ^= 0xFF
        with pytest.raises(RuntimeError, match=words):
            ale.restoreState(ALEState(bytes(bad)))
    assert ale.cloneState().serialize() == good


@pytest.mark.parametrize("game", ["pong", "pitfall2", "montezuma_revenge"])
def test_the_core_survives_any_bytes_in_a_state(game):
    ale, rng = played(game), np.random.default_rng(0)
    console, accepted = ale._native.console, 0
    good = console.clone(True)
    for _ in range(150):
        bad = np.frombuffer(good, np.uint8).copy()
        bad[rng.integers(128, 572, size=3)] = rng.integers(256, size=3)
        with suppress(ValueError):
            accepted += console.restore(bad.tobytes(), True)
        if console.act(1) is None or not console.restore(good, True):
            ale = played(game)
            console = ale._native.console
        ale.getScreenRGB()
    assert 20 < accepted < 150
