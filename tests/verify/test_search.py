from random import Random

from envserver.engines.base import GAME_OVER, SCORE
from envserver.engines.native import NativeEngine
from envserver.verify.engines import play_step
from envserver.verify.reference import ACTION_COUNT
from envserver.verify.search import Search
from tests.engines.oracle import console


def test_a_searched_route_outscores_random_play():
    engine = NativeEngine([console("breakout")], 0)
    engine.seed(0, 0)
    engine.new_game(0)
    rng = Random(0)
    segments = Search(engine, rng).route(1000)
    for segment in segments:
        for action in segment.actions:
            play_step(engine, action, capture=False)
        assert engine.ram[0].tolist() == segment.ram.tolist()
    searched = int(engine.status[0, SCORE])

    for _ in range(3):
        engine.new_game(0)
        while not engine.status[0, GAME_OVER]:
            play_step(engine, rng.randrange(ACTION_COUNT), capture=False)
        assert searched > 10 + engine.status[0, SCORE]
