from itertools import product

import pytest

from envserver.engines.native import NativeEngine
from envserver.verify.__main__ import DIFFERENT, MATCHED, main
from envserver.verify.long import long_stages
from envserver.verify.trial import run_trial
from envserver_client.catalogue.games import GAMES


class WrongByte(NativeEngine):
    def new_game(self, index):
        super().new_game(index)
        self.poke(index, 0, int(self.ram[index, 0]) ^ 1)


def run_wrongly(recordings, trial, progress):
    return run_trial(trial, WrongByte)


def test_every_mode_and_difficulty_of_every_game_is_played():
    trials = [trial for stage in long_stages([], None) for trial in stage.trials]
    assert {(trial.game, trial.mode, trial.difficulty) for trial in trials} >= {
        (name, *pairing)
        for name, game in GAMES.items()
        for pairing in product(game.modes, game.difficulties)
    }


@pytest.mark.slow
def test_a_shortened_run_matches_until_a_difference_is_planted(tmp_path, monkeypatch):
    arguments = ["long", "amidar", "--recordings", str(tmp_path), "--divide-frames", "400"]
    assert main([*arguments, "--jobs", "1"]) == MATCHED
    monkeypatch.setattr("envserver.verify.long.run_native", run_wrongly)
    assert main([*arguments, "--jobs", "1"]) == DIFFERENT
