from random import Random

import pytest

pytest.importorskip("envserver.native._core")

from envserver.engines.base import GAME_OVER, SCORE
from envserver.engines.native import NativeEngine
from envserver.verify.reference import ACTION_COUNT
from envserver.verify.rivals import play_step
from envserver.verify.search import Search
from tests.engines.oracle import console


def test_a_searched_route_outscores_random_play():
    engine = NativeEngine([console("breakout")], 0)
    engine.seed(0, 0)
    engine.new_game(0)
    rng = Random(0)
    legs = Search(engine, rng).route(1000)
    for leg in legs:
        for action in leg.actions:
            play_step(engine, action, capture=False)
        assert engine.ram[0].tolist() == leg.ram.tolist()
    searched = int(engine.status[0, SCORE])

    for _ in range(3):
        engine.new_game(0)
        while not engine.status[0, GAME_OVER]:
            play_step(engine, rng.randrange(ACTION_COUNT), capture=False)
        assert searched > 10 + engine.status[0, SCORE]
