from itertools import product

from envserver.engines.verified import unverified_reason
from envserver.envs.games import GAMES


def rom(game):
    return GAMES[game].read_rom()


def test_only_what_the_docs_name_falls_back():
    partly = set()
    for game, facts in GAMES.items():
        image = rom(game)
        assert unverified_reason(image, None, None) is None
        pairings = product(facts.modes, facts.difficulties)
        if any(unverified_reason(image, *pairing) for pairing in pairings):
            partly.add(game)
    assert partly == {"video_cube", "word_zapper"}


def test_a_changed_rom_is_not():
    image = bytearray(rom("pong"))
    image[100] ^= 1
    assert "MD5" in unverified_reason(bytes(image), None, None)


def test_an_unlisted_mode_or_difficulty_is_not():
    assert "mode 2 of pong" in unverified_reason(rom("pong"), 2, None)
    assert "difficulty 4 of pong" in unverified_reason(rom("pong"), 0, 4)
