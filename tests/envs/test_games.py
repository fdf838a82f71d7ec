import hashlib

import pytest
from ale_py import roms

from envserver.atari.palettes import colours
from envserver_client.catalogue.games import GAMES, find_game, parse_id
from tests.engines.oracle import load_ale

SOME = ("air_raid", "backgammon", "skiing")


def test_the_catalogue_has_every_rom_for_one_player():
    assert set(roms.get_all_rom_ids()) - set(GAMES) == {"combat", "joust", "maze_craze", "warlords"}
    for game in GAMES.values():
        assert hashlib.md5(roms.get_rom_path(game.rom_id).read_bytes()).hexdigest() == game.md5


@pytest.mark.parametrize(
    "rom_id",
    [pytest.param(each, marks=() if each in SOME else pytest.mark.long) for each in GAMES],
)
def test_each_entry_is_what_ale_reports(rom_id):
    game, ale = GAMES[rom_id], load_ale(rom_id)
    assert tuple(action.value for action in ale.getMinimalActionSet()) == game.actions
    assert tuple(action.value for action in ale.getLegalActionSet()) == game.legal_actions
    assert tuple(ale.getAvailableModes()) == game.modes
    assert tuple(ale.getAvailableDifficulties()) == game.difficulties
    assert ale.getScreenDims() == (game.height, 160)
    for _ in range(600):
        ale.act(0)
        if ale.getScreen().any():
            break
    assert ale.getScreen().any()
    assert (colours(game.tv).reshape(256, 3)[ale.getScreen()] == ale.getScreenRGB()).all()


@pytest.mark.parametrize(
    ("env_id", "version"),
    [
        ("ALE/SpaceInvaders-v5", "v5"),
        ("spaceinvaders-V5", "v5"),
        ("SpaceInvadersNoFrameskip-v4", "v4"),
        ("SpaceInvadersNoFrameskip-v0", "v0"),
        ("Space Invaders", ""),
        ("space_invaders", ""),
    ],
)
def test_a_game_has_many_spellings(env_id, version):
    assert parse_id(env_id) == (GAMES["space_invaders"], version)


@pytest.mark.parametrize(
    ("env_id", "words"), [("ALE/Brekout-v5", "Breakout"), ("Warlords", "two-player")]
)
def test_a_miss_says_why(env_id, words):
    with pytest.raises(ValueError, match=words):
        find_game(env_id)
