"""Translated code, AVX2 and the caches change nothing but the speed."""

import numpy as np
import pytest

from envserver.engines.base import PLAYED, PictureSlot
from envserver_client.catalogue.games import GAMES
from tests.native.consoles import CARTRIDGES, every_path, play_alike, started, step
from tests.native.programs import noisy_rom, random_rom


@pytest.mark.parametrize("name", GAMES)
def test_the_portable_path_gives_the_same_bytes(name):
    play_alike(every_path(name), 20)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", CARTRIDGES.values(), ids=CARTRIDGES)
def test_random_programs_run_alike_translated_and_interpreted(name, seed):
    rom = random_rom(seed, len(GAMES[name].read_rom()))
    play_alike(every_path(name, rom), 5)


@pytest.mark.parametrize("name", ["enduro", "ms_pacman"])
def test_a_console_does_not_depend_on_what_its_neighbours_put_in_the_cache(name):
    crowd, alone = started(name, count=6), started(name)
    rng = np.random.default_rng(0)
    for actions in rng.integers(18, size=(600, 6)):
        step(crowd, actions)
        step(alone, actions[0])
        assert np.array_equal(crowd.frames[0], alone.frames[0])
    assert crowd.save(0) == alone.save(0)


def test_a_short_frame_shows_the_rows_that_a_skipped_one_left():
    rom = noisy_rom(len(GAMES["fishing_derby"].read_rom()))
    crowd, alone = (started("fishing_derby", rom, count=count) for count in (3, 1))
    for index in 1, 2:
        crowd.poke(index, 0, 7 * index)
    for number, frames in enumerate(np.random.default_rng(0).integers(3, 7, size=400)):
        step(crowd, [0, 0, 0], frames=frames)
        for slot in [None] * (frames - 2) + [PictureSlot.FIRST, PictureSlot.SECOND]:
            step(alone, 0, frames=1)
            if slot:
                assert np.array_equal(
                    crowd.picture(0, slot), alone.picture(0, PictureSlot.SCREEN)
                ), number
        assert crowd.status[0, PLAYED] == frames


@pytest.mark.parametrize("name", ["qbert", "double_dunk", "berzerk", "elevator_action"])
def test_a_cached_reset_is_the_one_that_would_be_played(name):
    cached, played = started(name, count=3), started(name)
    step(cached, 3, frames=30)
    cached.seed(2, 0)
    cached.new_game(2)
    for engine, index in (cached, 2), (played, 0):
        engine.hold(index, PictureSlot.SCREEN, PictureSlot.SCREEN)
    assert cached.save(2) == played.save(0)
