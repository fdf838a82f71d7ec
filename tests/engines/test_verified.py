import hashlib
from itertools import product

import pytest

from envserver import EnvServerError
from envserver.engines.verified import _entries, unverified_reason
from envserver.envs.games import GAMES
from tests.envs.local import Local


def rom(game):
    return GAMES[game].read_rom()


def test_every_game_is_verified_in_every_mode():
    for game, facts in GAMES.items():
        image = rom(game)
        for pairing in [(None, None), *product(facts.modes, facts.difficulties)]:
            assert unverified_reason(image, *pairing) is None


def test_what_is_taken_off_the_list_runs_on_ale_and_is_refused_as_native(monkeypatch):
    entry = _entries()[hashlib.md5(rom("pong")).hexdigest()]
    monkeypatch.setitem(entry, "modes", [0])
    assert Local("Pong", mode=0).settings["engine"] == "native"
    assert Local("Pong", mode=1).settings["engine"] == "ale"
    with pytest.raises(EnvServerError, match="mode 1 of pong has not been verified"):
        Local("Pong", mode=1, engine="native")


def test_a_changed_rom_is_not():
    image = bytearray(rom("pong"))
    image[100] ^= 1
    assert "MD5" in unverified_reason(bytes(image), None, None)


def test_an_unlisted_mode_or_difficulty_is_not():
    assert "mode 2 of pong" in unverified_reason(rom("pong"), 2, None)
    assert "difficulty 4 of pong" in unverified_reason(rom("pong"), 0, 4)
