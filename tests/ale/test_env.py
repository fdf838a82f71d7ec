"""The single env, and users' own envs in pools, beside ale-py's."""

import pickle

import ale_py
import gymnasium
import numpy as np
import pytest
from ale_py import ALEInterface
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

import envserver
from envserver_client.catalogue.games import GAMES
from tests.sampling import sampled

pytestmark = pytest.mark.filterwarnings("error:envserver", "ignore:.*out of date")


def pair(their_id, **keywords):
    our_id = "envserver:envserver/" + their_id.removeprefix("ALE/")
    return gymnasium.make(our_id, **keywords), gymnasium.make(their_id, **keywords)


def follow(ours, theirs, steps):
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert data_equivalence(ours.reset(seed=7), theirs.reset(seed=7), exact=True)
    theirs.action_space.seed(0)
    for step in range(steps):
        action = theirs.action_space.sample()
        result = ours.step(action)
        assert data_equivalence(result, theirs.step(action), exact=True), step
        if result[2] or result[3] or step == steps // 2:
            assert data_equivalence(ours.reset(), theirs.reset(), exact=True)


@pytest.mark.parametrize("game", sampled(GAMES.values(), 5, lambda game: game.rom_id))
def test_every_game_with_sticky_actions(game):
    ours, theirs = pair(f"ALE/{game.name}-v5")
    follow(ours, theirs, 160)
    assert hasattr(ours.unwrapped.ale._envserver_game, "console")


def test_every_id_of_ale_py_has_a_twin():
    theirs = [s for s in gymnasium.registry.values() if s.entry_point == "ale_py.env:AtariEnv"]
    assert len(theirs) > 300
    for spec in theirs:
        assert gymnasium.spec(f"envserver/{spec.name}-v{spec.version}").kwargs == spec.kwargs


@pytest.mark.parametrize(
    ("env_id", "keywords"),
    [
        ("Breakout-v0", {"obs_type": "ram"}),
        ("Breakout-v4", {"obs_type": "grayscale", "max_num_frames_per_episode": 100}),
        ("ALE/Freeway-v5", {"mode": 3, "difficulty": 1, "full_action_space": True}),
        ("ALE/Boxing-v5", {"continuous": True, "frameskip": 2}),
        ("ALE/Breakout-v5", {"continuous": True}),
    ],
)
def test_ids_and_keywords(env_id, keywords):
    follow(*pair(env_id, **keywords), 120)


def test_what_the_engine_lacks():
    with pytest.warns(RuntimeWarning, match="envserver runs this game on ale-py") as caught:
        follow(*pair("ALE/Breakout-v5", sound_obs=True), 60)
    assert len(caught) == 1


def test_gymnasiums_wrappers():
    wrapped = (
        FrameStackObservation(AtariPreprocessing(env, terminal_on_life_loss=True), 4)
        for env in pair("BreakoutNoFrameskip-v4")
    )
    follow(*wrapped, 200)


def test_it_is_a_proper_env():
    env, theirs = (each.unwrapped for each in pair("ALE/Pong-v5", render_mode="rgb_array"))
    check_env(env, skip_render_check=True)
    env = pickle.loads(pickle.dumps(env))
    assert isinstance(env, ale_py.AtariEnv)
    assert isinstance(env.ale, envserver.ALEInterface)
    follow(env, theirs, 30)
    assert np.array_equal(env.render(), theirs.render())
    assert env.get_action_meanings() == theirs.get_action_meanings()
    states = env.clone_state(include_rng=True), theirs.clone_state(include_rng=True)
    for each, state in zip((env, theirs), states, strict=True):
        each.step(3)
        each.restore_state(state)
    assert data_equivalence(env.step(2), theirs.step(2), exact=True)


def test_a_pools_profile_still_decides_what_sticks():
    for asked, sticky in (({}, 0.0), ({"repeat_action_probability": 0.25}, 0.25)):
        options = {"num_workers": 0, "profile": "envpool", **asked}
        with gymnasium.make_vec("envserver/Pong-v5", **options) as envs:
            assert envs.settings["repeat_action_probability"] == sticky


def factory():
    env = AtariPreprocessing(gymnasium.make("ale_py:PongNoFrameskip-v4"))
    env.emulator = type(env.unwrapped.ale).__module__.partition(".")[0]
    return env


@pytest.mark.parametrize("source", [factory, "Breakout-v4"])
def test_the_native_engine_for_factories_and_raw_ids(open_pool, source):
    ours, theirs = (
        open_pool(source, 2, engine=engine, allow_pickle=True) for engine in ("native", "ale")
    )
    assert data_equivalence(ours.reset(seed=1), theirs.reset(seed=1), exact=True)
    for actions in np.random.default_rng(0).integers(4, size=(60, 2)):
        assert data_equivalence(ours.step(actions), theirs.step(actions), exact=True)
    assert ours.call("clone_state") == theirs.call("clone_state")
    if callable(source):
        assert (ours.call("emulator")[0], theirs.call("emulator")[0]) == ("envserver", "ale_py")
    assert ale_py.ALEInterface is ALEInterface is not envserver.ALEInterface
