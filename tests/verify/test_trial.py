from functools import partial

import pytest

from envserver.engines import base
from envserver.engines.base import PictureSlot
from envserver.engines.native import NativeEngine
from envserver.verify import reference
from envserver.verify.digests import check_trial, record_trial, write_digests
from envserver.verify.methods import RECORDABLE
from envserver.verify.recording import Recording
from envserver.verify.trial import Trial, run_trial
from envserver_client.catalogue.games import GAMES
from tests.sampling import sampled
from tests.verify.faulty import FAULTY_FRAME, Faulty


@pytest.mark.parametrize("game", sampled(GAMES, 7))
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
    spec = GAMES[game]
    trial = Trial(game, spec.modes[-1], spec.difficulties[-1], 200, 1, ("random", "held"))
    assert run_trial(trial, NativeEngine).difference is None


PLANTED = Trial("pong", None, None, 400, 7, RECORDABLE)


@pytest.fixture(scope="module", params=["live", "recorded", "digests"])
def check(request, tmp_path_factory):
    """Each way of checking an engine on that trial."""
    folder = tmp_path_factory.mktemp(request.param)
    if request.param == "digests":
        write_digests(folder / "digests.json", record_trial(PLANTED))
        return partial(check_trial, folder / "digests.json", trial=PLANTED)
    return partial(run_trial, PLANTED, recordings=folder if request.param == "recorded" else None)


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
def test_a_planted_difference_is_reported(wrong, capturing, field, detail, check):
    faulty = partial(Faulty, wrong=wrong, capturing=capturing)
    found = check(faulty).difference
    assert (found.seed, found.method, found.frame) == (7, "random", FAULTY_FRAME)
    assert (found.field, found.running) == (field, "capturing" if capturing else "every frame")
    assert detail in found.detail


def test_a_wrong_sticky_stream_is_reported():
    class Reseeded(NativeEngine):
        def seed(self, index, seed):
            super().seed(index, seed + 1)

    assert run_trial(Trial("boxing", None, None, 400, 0), Reseeded).difference.method == "random"


def test_a_lost_poke_is_reported():
    class IgnoresPokes(NativeEngine):
        def poke(self, index, address, value):
            pass

    assert (
        run_trial(Trial("seaquest", None, None, 2000, 0), IgnoresPokes).difference.method == "poke"
    )


def test_a_load_that_does_nothing_is_reported():
    class IgnoresLoads(NativeEngine):
        def load(self, index, state):
            pass

    found = run_trial(Trial("boxing", None, None, 400, 0), IgnoresLoads).difference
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
