from random import Random

import pytest

from envserver.engines.native import NativeEngine
from envserver.verify.trial import Trial, run_trial
from envserver_client.catalogue.games import GAMES
from tests.sampling import SAMPLE, sampled


@pytest.mark.parametrize("game", sampled(GAMES, 4))
def test_a_mode_and_difficulty_match_ale(game):
    rng = Random(f"{game} {SAMPLE}")
    mode, difficulty = rng.choice(GAMES[game].modes), rng.choice(GAMES[game].difficulties)
    trial = Trial(game, mode, difficulty, 100, 5, ("random",))
    assert run_trial(trial, NativeEngine).difference is None
