"""The `gymnasium` and `ale` profiles beside the real thing, where the traces do not reach."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envserver_client import table as t
from envserver_client.catalogue.games import GAMES
from tests.envs.local import Local
from tests.envs.peers import ale_vector, endings, follow, gymnasium_wrappers

PEERS = {"gymnasium": gymnasium_wrappers, "ale": ale_vector}
both_peers = pytest.mark.parametrize("profile", PEERS)

SEEDS = st.integers(0, 2**31 - 1)
OPTIONS = {
    "frame_skip": st.integers(1, 6),
    "frame_stack": st.integers(1, 5),
    "screen_size": st.sampled_from([(84, 84), (84, 110), (80, 105), (64, 48), (170, 260)]),
    "obs_type": st.sampled_from(["grayscale", "rgb"]),
    "noop_max": st.sampled_from([30, 0, 1, 7]),
    "episodic_life": st.booleans(),
    "repeat_action_probability": st.sampled_from([0.25, 0.0, 0.7]),
    "max_episode_frames": st.integers(40, 200),
    "full_action_space": st.booleans(),
}


@settings(max_examples=6)
@given(st.data(), SEEDS, st.fixed_dictionaries(OPTIONS))
def test_any_game_and_options_follow_gymnasiums_wrappers(data, seed, options):
    game = data.draw(st.sampled_from([game for game in GAMES.values() if game.actions[0] == 0]))
    mode, difficulty = (
        data.draw(st.sampled_from(each)) for each in (game.modes, game.difficulties)
    )
    follow(gymnasium_wrappers, game.name, 70, seed, mode=mode, difficulty=difficulty, **options)


@pytest.mark.heavy
@settings(max_examples=5)
@given(
    st.sampled_from(list(GAMES)),
    SEEDS,
    st.fixed_dictionaries(
        {
            **OPTIONS,
            "pooling": st.sampled_from(["max", "none"]),
            "fire_reset": st.booleans(),
            "clip_rewards": st.booleans(),
        }
    ),
)
def test_any_game_and_options_follow_ales_vector_env(game, seed, options):
    follow(ale_vector, game, 70, seed, profile="ale", **options)


@pytest.mark.parametrize(
    ("skip", "stack"),
    [
        (1, 1),
        (2, 4),
        (3, 1),
        *[
            pytest.param(*each, marks=pytest.mark.heavy)
            for each in [(1, 4), (2, 1), (3, 4), (4, 1)]
        ],
    ],
)
def test_the_newest_frame_is_never_stale(skip, stack):
    options = {"frame_skip": skip, "frame_stack": stack, "max_episode_frames": 120}
    played = follow(gymnasium_wrappers, "Seaquest", 150 // skip, **options)
    assert endings(played)
    assert len({seen.obs.tobytes() for seen in played}) > 10


def test_a_picture_of_another_shape_is_upright():
    obs = follow(gymnasium_wrappers, "Breakout", 5, screen_size=(84, 110))[-1].obs
    assert obs.shape == (1, 4, 110, 84)
    bricks, below = obs[0, -1, 31:47, 6:-6], obs[0, -1, 70:90, 6:-6]
    assert bricks.all()
    assert below.mean() < 1


def test_a_tall_raw_screen_is_whole():
    played = follow(gymnasium_wrappers, "Pooyan", 10, screen_size=None, obs_type="rgb")
    assert played[-1].obs.shape == (1, 4, 220, 160, 3)


def test_pooling_keeps_what_flickers():
    idle = np.zeros((300, 1), int)
    options = {"screen_size": None, "frame_stack": 1, "noop_max": 0}
    pooled = follow(gymnasium_wrappers, "SpaceInvaders", 0, script=idle, **options)
    raw = Local("SpaceInvaders", frame_skip=1, **options)
    raw.reset(0)
    flickers = 0
    for seen in pooled[1:]:
        *_, third, fourth = (raw.step([0]).obs for _ in range(4))
        assert np.array_equal(seen.obs, np.maximum(third, fourth))
        flickers += (third > fourth).any()
    assert flickers > 100


@pytest.mark.parametrize(("seed", "steps", "frames"), [(9, 565, {1, 3, 4}), (1, 135, {2})])
def test_a_game_may_end_on_any_skipped_frame(seed, steps, frames):
    played = follow(gymnasium_wrappers, "Breakout", steps, seed)
    last_frames = set()
    for before, last, first in zip(played, played[1:], played[2:], strict=False):
        if last.terminated[0]:
            last_frames.add(int((last.table - before.table)[t.FRAME_NUMBER, 0]))
            assert np.array_equal(last.obs[0, :3], before.obs[0, 1:])
            assert (first.obs[0] == first.obs[0, 0]).all()
            assert not any(np.array_equal(first.obs[0, 0], frame) for frame in last.obs[0])
    assert last_frames == frames


@pytest.mark.parametrize(("profile", "seed"), [("gymnasium", 5), ("ale", 4)])
def test_a_game_that_ends_during_the_noops_starts_again(profile, seed):
    """Left alone, Tetris is over in about 1,700 frames. These seeds draw over 1,900 no-ops."""
    played = follow(PEERS[profile], "Tetris", 3, seed, profile=profile, noop_max=2000)
    first = played[0].table[:, 0]
    assert 100 < first[t.EPISODE_FRAME_NUMBER] < 400
    assert (first[t.GAME_OVER], first[t.RAW_REWARD], played[0].rewards[0]) == (0, 0, 0)


@both_peers
def test_a_limit_may_be_shorter_than_the_noops(profile):
    played = follow(PEERS[profile], "Pong", 25, profile=profile, max_episode_frames=11)
    assert set(endings(played)) == {(False, True)}


@pytest.mark.parametrize(("profile", "tie"), [("gymnasium", (True, True)), ("ale", (True, False))])
def test_a_life_lost_at_the_limit(profile, tie):
    options = {"profile": profile, "episodic_life": True, "noop_max": 0, "fire_reset": False}
    fire = np.ones((32, 1), int)
    free = Local("Breakout", **options)
    free.reset(0)
    last = next(seen for seen in map(free.step, fire) if seen.terminated[0])
    limit = int(last.table[t.EPISODE_FRAME_NUMBER, 0])
    played = follow(PEERS[profile], "Breakout", 0, script=fire, max_episode_frames=limit, **options)
    assert endings(played) == [tie]


@both_peers
@pytest.mark.parametrize("game", ["Breakout", pytest.param("Seaquest", marks=pytest.mark.heavy)])
def test_continuous_actions(profile, game):
    noops = 30 if profile == "ale" else 0  # Gymnasium's wrapper has no continuous no-op
    played = follow(PEERS[profile], game, 80, profile=profile, continuous=True, noop_max=noops)
    assert len({seen.obs.tobytes() for seen in played}) > 40


@pytest.mark.parametrize("game", ["Backgammon", "AirRaid"])
def test_ales_vector_env_on_odd_games(game):
    follow(ale_vector, game, 30, profile="ale", obs_type="rgb", max_episode_frames=50)
