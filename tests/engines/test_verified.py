import hashlib
from itertools import product
from random import Random

import pytest

from envserver import EnvServerError
from envserver.engines.native import NativeEngine
from envserver.engines.verified import _entries, unverified_reason
from envserver.verify.trial import Trial, run_trial
from envserver_client.catalogue.games import GAMES
from tests.envs.local import Local
from tests.sampling import sampled


def rom(game):
    return GAMES[game].read_rom()


@pytest.mark.parametrize("md5", sampled(_entries(), 4, lambda md5: _entries()[md5]["game"]))
def test_a_listed_mode_and_difficulty_match_ale(md5):
    entry = _entries()[md5]
    assert hashlib.md5(rom(entry["game"])).hexdigest() == md5
    rng = Random(md5)
    mode, difficulty = rng.choice(entry["modes"]), rng.choice(entry["difficulties"])
    trial = Trial(entry["game"], mode, difficulty, 100, 5, ("random",))
    assert run_trial(trial, NativeEngine).difference is None


def test_every_game_is_verified_in_every_mode():
    for game, spec in GAMES.items():
        image = rom(game)
        for pairing in [(None, None), *product(spec.modes, spec.difficulties)]:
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
