"""What `engines.base` promises, but for snapshots, on both engines and against raw ale-py."""

from collections import Counter
from itertools import product
from random import Random

import numpy as np
import pytest
from ale_py import ALEInterface

from envserver.atari.pixels import FrameFormat, make_painter
from envserver.engines import base
from envserver.engines.base import NOOP, LifeStop, PictureSlot
from envserver.engines.choice import make_engine
from envserver_client.catalogue.games import GAMES
from tests.engines.model import Model
from tests.engines.oracle import (
    assert_same,
    both_engines,
    console,
    load_ale,
    play_both,
    random_actions,
    run,
    view,
)

pytestmark = both_engines

LINEAR = FrameFormat(True, (64, 64), "mean", "gray_first", None, "linear")
GRAY = FrameFormat(False, (84, 84), "max", "gray_first", None)
BREAKOUT_LIVES = 0x39
BANK_HEIST_LIVES = 0x55


def started(name, game, sticky=0.25, seed=0, **options):
    engine = make_engine(name, [console(game, **options)], sticky)
    engine.seed(0, seed)
    engine.new_game(0)
    return engine


class Batch:
    """Does the same random things to an engine and to a model of each of its consoles."""

    def __init__(self, name, consoles, seed):
        self.engine, self.rng, self.met = make_engine(name, consoles, 0.25), Random(seed), Counter()
        self.models = [Model(each, 0.25) for each in consoles]
        for index, model in enumerate(self.models):
            self.engine.seed(index, seed + index)
            model.seed(seed + index)

    def run(self):
        engine, rng, models = self.engine, self.rng, self.models
        indices = rng.sample(range(len(models)), rng.randint(0, len(models)))
        actions = [rng.randrange(18) for _ in indices]
        how = rng.choice([1, 2, 3, 4, 4, 4, 9]), rng.choice(list(LifeStop)), rng.random() < 0.8
        for index in indices:
            now = int(engine.status[index, base.EPISODE_FRAME])
            limit = now + rng.randint(1, 5) if rng.random() < 0.1 else base.NO_LIMIT
            engine.frame_limits[index] = models[index].limit = limit
        reported = engine.run(np.array(indices, np.int64), np.array(actions, np.uint8), *how)
        pairs = zip(indices, actions, strict=True)
        assert reported == [index for index, action in pairs if models[index].run(action, *how)]
        for model in (models[index] for index in reported):
            self.met["over"] += model.ale.game_over()
            self.met["pending"] += model.pending is not None
            self.met["lost a life and played on"] += not model.stopped

    def meddle(self):
        engine, rng = self.engine, self.rng
        index = rng.randrange(len(self.models))
        model, choice = self.models[index], rng.random()
        slots = rng.choices(model.slots(), k=2)
        if choice < 0.15:
            engine.hold(index, *slots)
            model.hold(*slots)
        elif choice < 0.3:
            engine.paint(index, *slots)
            model.paint(*slots)
        elif choice < 0.31 or (choice < 0.7 and model.ale.game_over()):
            engine.new_game(index)
            model.new_game()
        elif choice > 0.985:
            engine.load(index, engine.save(index))
            model.pending = None
        elif choice > 0.8 and model.console.game == "breakout":
            lives = max(model.ale.lives() - 1, 0)
            engine.poke(index, BREAKOUT_LIVES, lives)
            model.ale.setRAM(BREAKOUT_LIVES, lives)

    def check(self):
        """Pictures only now and then: asking for one must not be what makes it right."""
        for index, model in enumerate(self.models):
            model.check(self.engine, index, pictures=self.rng.random() < 0.3)


@pytest.mark.parametrize(
    ("painter", "steps"),
    [
        pytest.param(lambda game: make_painter(GRAY, game.tv, game.height), 900, id="kernel"),
        pytest.param(lambda game: make_painter(LINEAR, game.tv, game.height), 300, id="linear"),
        pytest.param(lambda game: None, 300, id="unpainted"),
    ],
)
def test_a_mixed_batch_follows_the_model(name, painter, steps):
    games = ["breakout", "air_raid", "breakout"]
    batch = Batch(name, [console(game, painter=painter(GAMES[game])) for game in games], steps)
    engine = batch.engine
    arrays = engine.status, engine.ram, engine.frames, engine.frame_limits
    assert engine.frame_limits.tolist() == [base.NO_LIMIT] * len(games)
    for _ in range(steps):
        batch.check()
        batch.run()
        batch.check()
        batch.meddle()
    assert all(batch.met[case] for case in ("over", "pending", "lost a life and played on"))
    now = engine.status, engine.ram, engine.frames, engine.frame_limits
    assert all(old is new for old, new in zip(arrays, now, strict=True))


@pytest.mark.parametrize(
    ("game", "mode", "difficulty", "seed"),
    [
        ("surround", 2, 3, 2**31 + 5),  # its reset reads what the last game left in RAM
        ("qbert", None, 1, 1),  # its reset ends in the middle of a frame
        ("adventure", 2, None, 2),  # these draw from the sticky stream to choose a mode
        ("berzerk", 3, None, 3),
        ("double_dunk", 5, None, 4),
        ("video_cube", 302, None, 5),
    ],
)
def test_seeding_a_used_console_is_loading_the_rom(name, game, mode, difficulty, seed):
    engine = started(name, game, mode=mode, difficulty=difficulty)
    for action in random_actions(30):
        run(engine, action)
    pair = view(engine)[-2:]
    engine.seed(0, seed)
    assert view(engine)[-2:] == pair
    ale = load_ale(game, seed, 0.25, mode, difficulty)
    for games in range(2):
        assert_same(engine, ale)
        engine.new_game(0)
        ale.reset_game()
        assert_same(engine, ale)
        play_both(engine, ale, random_actions(90, games))


@pytest.mark.parametrize("sticky", [0.0, 0.1234567, 1.0])
def test_a_console_plays_straight_after_seeding(name, sticky):
    engine = make_engine(name, [console("boxing")], sticky)
    engine.seed(0, 9)
    play_both(engine, load_ale("boxing", 9, sticky), random_actions(400), frames=1)


def test_the_highest_seed_is_not_the_clock(name):
    """ALE reads that one as -1, and takes the time of day."""
    engine, ale = started(name, "boxing", 0.5, 2**32 - 1), load_ale("boxing")
    ale.reset_game()
    draws = np.random.RandomState(2**32 - 1).randint(2**32, size=400, dtype=np.uint32)
    held = NOOP
    for action, draw in zip(random_actions(200), draws[::2], strict=True):
        held = held if draw < 2**31 else action
        ale.act(held)
        run(engine, action, frames=1)
    assert_same(engine, ale)


def test_a_console_at_its_limit_spends_one_act(name):
    ale = ALEInterface()
    ale.setInt("random_seed", 0)
    ale.setFloat("repeat_action_probability", 0.25)
    ale.setInt("max_num_frames_per_episode", 202)
    ale.loadROM(console("boxing").rom_path)
    engine = make_engine(name, [console("boxing")], 0.25)
    engine.seed(0, 0)
    engine.frame_limits[0] = 202
    for games in range(2):
        engine.new_game(0)
        ale.reset_game()
        play_both(engine, ale, random_actions(56, games))
        columns = [base.EPISODE_FRAME, base.PLAYED, base.STOPPED, base.GAME_OVER]
        assert engine.status[0, columns].tolist() == [202, 1, 1, 0]


def test_a_lost_life_is_reported_whether_or_not_it_stops_the_run(name):
    """Bank Heist plays on with no lives, which is where the two ways of stopping part."""
    engine, played = started(name, "bank_heist"), {}
    for life_stop, lives in product(LifeStop, (2, 0)):
        engine.new_game(0)
        engine.poke(0, BANK_HEIST_LIVES, lives)
        assert engine.ram[0, BANK_HEIST_LIVES] == lives
        assert run(engine, NOOP, 4, life_stop) == [0]
        assert engine.status[0, base.LIVES] == lives
        played.setdefault(life_stop, []).append(engine.status[0, base.PLAYED])
    assert played == {
        LifeStop.NEVER: [4, 4],
        LifeStop.ANY_DROP: [1, 1],
        LifeStop.DROP_ABOVE_ZERO: [1, 4],
    }


def test_a_picture_is_the_callers_own(name):
    engine = started(name, "pong")
    run(engine, NOOP)
    before = view(engine)
    for slot in PictureSlot.SCREEN, PictureSlot.FIRST, PictureSlot.SECOND:
        engine.picture(0, slot)[...] = 1
    assert view(engine) == before


def test_a_bad_call_is_refused_and_moves_nothing(name):
    engine = started(name, "seaquest")
    before = view(engine)
    calls = [
        lambda: run(engine, 18),
        lambda: run(engine, NOOP, frames=0),
        lambda: run(engine, NOOP, index=1),
        lambda: engine.run(np.array([0]), np.zeros(2, np.uint8), 4, LifeStop.NEVER, True),
        lambda: engine.poke(0, base.RAM_SIZE, 0),
        lambda: engine.poke(0, 0, 256),
    ]
    for call in calls:
        with pytest.raises((ValueError, IndexError)):
            call()
        assert view(engine) == before


def test_menus_that_cannot_be_passed_are_an_error_and_no_hang(name):
    with pytest.raises(ValueError, match=r"(?i)stick"):
        started(name, "video_cube", sticky=1.0, mode=302)
