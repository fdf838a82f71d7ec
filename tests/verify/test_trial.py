from functools import partial

import pytest

pytest.importorskip("envserver.native._core")

from envserver.engines import base
from envserver.engines.base import PictureSlot
from envserver.engines.native import NativeEngine
from envserver.envs.games import GAMES
from envserver.verify import reference
from envserver.verify.methods import RECORDABLE
from envserver.verify.recording import Recording
from envserver.verify.trial import Trial, run_trial

FAULTY_FRAME = 40


@pytest.mark.parametrize("game", GAMES)
def test_every_game_matches_ale(game):
    reported = []
    result = run_trial(Trial(game, None, None, 600, 0), NativeEngine, reported.append)
    assert result.difference is None
    assert sum(reported) == result.frames >= 600


# Each of these finds its mode in a way of its own.
@pytest.mark.parametrize(
    "game",
    [
        "adventure",
        "berzerk",
        "double_dunk",
        "frogger",
        "gopher",
        "human_cannonball",
        "jamesbond",
        "kangaroo",
        "klax",
        "ms_pacman",
        "pacman",
        "space_war",
        "video_checkers",
        "video_cube",
    ],
)
def test_the_last_mode_and_difficulty_match_ale(game):
    facts = GAMES[game]
    trial = Trial(game, facts.modes[-1], facts.difficulties[-1], 200, 1, ("random", "held"))
    assert run_trial(trial, NativeEngine).difference is None


class Faulty:
    """The native engine behind copies of its arrays, with one thing wrong on one frame."""

    def __init__(self, consoles, sticky, wrong, capturing):
        self.real = NativeEngine(consoles, sticky)
        self.wrong, self.capturing, self.due = wrong, capturing, False
        self.arrays = {"ram": (0, 127), "frames": (0, 83, 83), "status": (0, wrong)}
        for name in self.arrays:
            setattr(self, name, getattr(self.real, name).copy())

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(self.real, name)(*arguments)
            self.due = name == "run" and arguments[-1] == self.capturing
            self.due &= self.real.status[0, base.EPISODE_FRAME] == FAULTY_FRAME
            for array, index in self.arrays.items():
                getattr(self, array)[...] = getattr(self.real, array)
                if self.due and array == ("status" if type(self.wrong) is int else self.wrong):
                    getattr(self, array)[index] ^= 1
            return result

        return call

    def picture(self, index, slot):
        picture = self.real.picture(index, slot)
        picture[209, 159] ^= bool(self.due and self.wrong == slot.name)
        return picture


@pytest.fixture(scope="module", params=["live", "recorded"])
def recordings(request, tmp_path_factory):
    return tmp_path_factory.mktemp("recordings") if request.param == "recorded" else None


@pytest.mark.parametrize(
    ("wrong", "capturing", "field", "detail"),
    [
        ("ram", False, "RAM", "byte 127"),
        ("ram", True, "RAM", "byte 127"),
        (PictureSlot.SCREEN.name, False, "screen", "row 209, column 159"),
        (PictureSlot.FIRST.name, True, "first picture", "row 209, column 159"),
        (PictureSlot.SECOND.name, True, "second picture", "1 differ"),
        ("frames", True, "painted frame", "row 83, column 83"),
        (base.REWARD, False, "reward", "native 1, ALE 0"),
        (base.REWARD, True, "reward", "native 1, ALE 0"),
        (base.LIVES, False, "lives", "native 1, ALE 0"),
        (base.GAME_OVER, False, "game over", "native 1, ALE 0"),
        (base.FRAME_NUMBER, False, "frame number", "ALE 40"),
        (base.EPISODE_FRAME, False, "episode frame number", "native 41, ALE 40"),
    ],
)
def test_a_planted_difference_is_reported(wrong, capturing, field, detail, recordings):
    faulty = partial(Faulty, wrong=wrong, capturing=capturing)
    trial = Trial("pong", None, None, 400, 7, RECORDABLE)
    found = run_trial(trial, faulty, recordings=recordings).difference
    assert (found.seed, found.method, found.frame) == (7, "random", FAULTY_FRAME)
    assert (found.field, found.running) == (field, "capturing" if capturing else "every frame")
    assert detail in found.detail


def test_a_wrong_sticky_stream_is_reported():
    class Reseeded(NativeEngine):
        def seed(self, index, seed):
            super().seed(index, seed + 1)

    assert run_trial(Trial("boxing", None, None, 400, 0), Reseeded).difference.method == "random"


def test_a_lost_poke_is_reported():
    class Deaf(NativeEngine):
        def poke(self, index, address, value):
            pass

    assert run_trial(Trial("seaquest", None, None, 2000, 0), Deaf).difference.method == "poke"


def test_a_load_that_does_nothing_is_reported():
    class Forgetful(NativeEngine):
        def load(self, index, state):
            pass

    found = run_trial(Trial("boxing", None, None, 400, 0), Forgetful).difference
    assert found.method == "search"


def test_a_recording_stands_in_for_ale(tmp_path, monkeypatch):
    trial, reported = Trial("breakout", None, None, 3000, 0, RECORDABLE), []
    first = run_trial(trial, NativeEngine, reported.append, tmp_path)
    monkeypatch.setattr(reference, "ALEInterface", None)
    assert run_trial(trial, NativeEngine, reported.append, tmp_path) == first
    assert first.difference is None
    assert first.games_ended > 0
    assert sum(reported) == 2 * first.frames >= 6000


def test_a_recording_that_ale_no_longer_agrees_with_is_reported(tmp_path):
    trial = Trial("pong", None, None, 40, 0, ("held",))
    run_trial(trial, NativeEngine, recordings=tmp_path)
    (path,) = tmp_path.iterdir()
    recording = Recording.read(path)
    recording.digests["capturing"] = "0"
    recording.write(path)
    assert (
        f"{path} is stale" in run_trial(trial, NativeEngine, recordings=tmp_path).difference.detail
    )
