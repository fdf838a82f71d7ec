"""States that are old, damaged or made up. The sanitizer build runs these too."""

import pickle
import pickletools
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


OLD = Path(__file__).with_name("pong_state_1.pickle")
"""It is `pickle.dumps(played("pong").cloneState(True))`, in version 0.1. Never write it again."""


def old_bytes():
    return next(arg for _, arg, _ in pickletools.genops(OLD.read_bytes()) if type(arg) is bytes)


@pytest.mark.parametrize(
    "state", [lambda: pickle.loads(OLD.read_bytes()), lambda: ALEState(old_bytes())]
)
def test_a_state_in_format_1_still_opens(state):
    expected, ale = played("pong"), loaded("pong")
    ale.restoreState(state())
    for each in (ale, expected):
        for frame in range(60):
            each.act(frame % 18, 0.5)
    assert ale.cloneState(True) == expected.cloneState(True)
    assert np.array_equal(ale.getScreen(), expected.getScreen())


def test_damage_is_named_and_changes_nothing():
    ale = played("pong")
    good = ale.cloneState().serialize()
    cases = [(good, 40, "another game"), (good, 200, "damaged"), (good, len(good) - 10, "damaged")]
    for source, place, words in (
        *cases,
        (old_bytes(), 43, "version 254"),
        (old_bytes(), 200, "damaged"),
    ):
        bad = bytearray(source)
        bad[place] ^= 0xFF
        with pytest.raises(RuntimeError, match=words):
            ale.restoreState(ALEState(bytes(bad)))
    with pytest.raises(RuntimeError, match="or of none"):
        ale.restoreState(ALEState())
    assert ale.cloneState().serialize() == good


@pytest.mark.parametrize("game", ["pong", "pitfall2", "montezuma_revenge", "qbert"])
def test_the_core_survives_any_bytes_in_a_state(game):
    ale, rng = played(game), np.random.default_rng(0)
    console, accepted = ale._envserver_game.console, 0
    good = console.clone(False)
    chips = range(good.index(b"M6502Low"), len(good))
    places = [*range(24), good.index(b"System") + 6, *chips[:100], *chips[590:]]
    for turn in range(300):
        bad = np.frombuffer(good, np.uint8).copy()
        bad[rng.choice(places, 2)] = rng.integers(256, size=2)
        with suppress(ValueError):
            console.restore(
                bad[: rng.integers(len(bad))].tobytes() if turn % 9 == 0 else bad.tobytes()
            )
            accepted += 1
        console.act(3, 1.0)
        console.clone(True)
        ale.getScreenRGB()
    assert 20 < accepted < 270
