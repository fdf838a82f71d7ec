"""`save` and `load` on both engines, with sticky actions on."""

import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver import native
from envserver.engines import base
from envserver.engines.choice import make_engine
from envserver_client.catalogue.games import GAMES
from tests.engines.oracle import (
    both_engines,
    console,
    load_ale,
    play_both,
    random_actions,
    run,
    view,
)
from tests.engines.sequel import STICKY, sequel
from tests.sampling import sampled

# ALE's own states lose something of each of these.
AWKWARD = [
    ("qbert",),  # whether a frame is unfinished
    ("tetris",),
    ("pitfall2",),  # the phase of the DPC's music
    ("miniature_golf",),  # the stroke counters
    ("chopper_command",),  # whether play has begun
    ("double_dunk", 3),  # the sticky action, on which the reset depends
    ("kaboom",),  # paddles, and a short game
]


def started(name, game="seaquest", *options, count=1):
    engine = make_engine(name, [console(game, *options)] * count, STICKY)
    for index in range(count):
        engine.seed(index, index)
        engine.new_game(index)
    return engine


def play(engine, steps, index=0):
    for action in random_actions(steps):
        if not engine.status[index, base.GAME_OVER]:
            run(engine, action, index=index)


def originals(name, setups, moments, steps):
    """States, and their sequels on consoles that never load, so that no fault can cancel out."""
    saved, expected = {}, {}
    for setup in setups:
        engine, saved[setup] = make_engine(name, [console(*setup)], STICKY), {}
        for moment, steps_in in moments.items():
            if moment == "seeded" or not saved[setup]:
                engine.seed(0, 7)
            if moment != "seeded":
                engine.new_game(0)
            play(engine, steps_in)
            saved[setup][moment] = engine.save(0)
            expected[setup, moment] = sequel(engine, steps)
    return saved, expected


def assert_restored_in_a_fresh_process(name, setups, moments, steps):
    saved, expected = originals(name, setups, moments, steps)
    child = subprocess.run(
        [sys.executable, "-m", "tests.engines.sequel"],
        input=pickle.dumps((name, steps, saved)),
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
        check=True,
    )
    sequels = pickle.loads(child.stdout)
    assert [case for case in expected if sequels[case] != expected[case]] == []
    if name == "ale" and native.AVAILABLE:
        _, on_native = originals("native", setups, moments, steps)
        assert [case for case in expected if on_native[case] != expected[case]] == []
    return expected


@both_engines
def test_awkward_games_restore_in_a_fresh_process(name):
    moments = {"seeded": 0, "just reset": 0, "early": 1, "later": 100}
    assert_restored_in_a_fresh_process(name, AWKWARD, moments, steps=25)


@both_engines
def test_finished_games_restore_in_a_fresh_process(name):
    setups = [("qbert",), ("tetris",), ("breakout",)]
    sequels = assert_restored_in_a_fresh_process(name, setups, {"over": 2000}, steps=5)
    assert all(seen[0][0][base.GAME_OVER] for seen in sequels.values())


def test_every_game_restores_in_a_fresh_process_on_the_native_engine():
    moments = {"seeded": 0, "just reset": 0, "early": 1, "later": 200}
    assert_restored_in_a_fresh_process("native", [(game,) for game in GAMES], moments, steps=25)


@pytest.mark.slow
@pytest.mark.parametrize("part", sampled(range(8), 8))
def test_every_game_restores_in_a_fresh_process_on_the_ale_engine(part):
    setups = [(game,) for game in list(GAMES)[part::8]]
    assert_restored_in_a_fresh_process("ale", setups, {"just reset": 0, "later": 70}, steps=10)


@both_engines
@pytest.mark.parametrize("game", ["pitfall2", "miniature_golf", "qbert"])
def test_a_game_handed_from_console_to_console_stays_ales(name, game):
    engine, ale = started(name, game, count=2), load_ale(game, 0, STICKY)
    ale.reset_game()
    for turn in range(10):
        index = turn % 2
        play_both(engine, ale, random_actions(40, turn), index=index)
        engine.load(1 - index, engine.save(index))
        assert view(engine, 0) == view(engine, 1)


@both_engines
def test_a_poke_is_saved_and_the_frame_limit_is_not(name):
    engine = started(name, count=2)
    play(engine, 5)
    engine.poke(0, 70, 99)
    engine.frame_limits[:] = 1000, 2000
    engine.load(1, engine.save(0))
    assert engine.ram[1, 70] == 99
    assert engine.frame_limits.tolist() == [1000, 2000]


@cache
def twins(name):
    """Two consoles in the same state, and a state from earlier."""
    engine = started(name, count=2)
    state = engine.save(0)
    play(engine, 10)
    engine.load(1, engine.save(0))
    return engine, state


def assert_refused(name, state, reason=None):
    engine, _ = twins(name)
    with pytest.raises(ValueError, match=reason):
        engine.load(0, state)
    assert engine.save(0) == engine.save(1)


@both_engines
@pytest.mark.parametrize(
    ("setup", "reason"),
    [(("pong",), "game|ROM"), (("seaquest", None, 1), "difficulty")],
)
def test_a_state_of_another_setup_is_refused(name, setup, reason):
    assert_refused(name, started(name, *setup).save(0), reason)


@both_engines
def test_a_state_of_another_mode_is_refused(name):
    with pytest.raises(ValueError, match="mode"):
        started(name, "pong").load(0, started(name, "pong", 1).save(0))


@pytest.mark.parametrize(("name", "other"), [("ale", "native"), ("native", "ale")])
def test_a_state_of_the_other_engine_is_refused(name, other):
    assert_refused(name, twins(other)[1])


@both_engines
@settings(derandomize=True, max_examples=40, deadline=None)
@given(cut=st.floats(0, 0.9999), extra=st.binary(min_size=1, max_size=4))
def test_a_state_of_the_wrong_length_is_refused(name, cut, extra):
    _, state = twins(name)
    assert_refused(name, state[: int(cut * len(state))])
    assert_refused(name, state + extra)
