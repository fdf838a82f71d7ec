"""What users of Gymnasium, ale-py, EnvPool and SB3 type, and where it leads."""

import inspect
import re
import shutil
import sys

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import envserver
from envserver_client.adapters import envpool
from envserver_client.adapters.cleanrl import make_atari_envs
from envserver_client.catalogue.games import GAMES
from envserver_client.options.declared import ENV_OPTIONS, POOL_OPTIONS
from envserver_client.options.keywords import ADVICE, RENAMED
from tests.client.runs import digest, play

OPTIONS = {*ENV_OPTIONS, *POOL_OPTIONS, "num_envs"}


def keywords(*callables):
    return {name for each in callables for name in inspect.signature(each).parameters} - {"kwargs"}


def check_hints(names):
    for name in names - OPTIONS - {"env_id"}:
        with pytest.raises(TypeError) as caught:
            envserver.make("Pong", **{name: 1})
        assert str(caught.value) == f"Unknown option {name!r}. {ADVICE[name]}"


def test_every_keyword_of_gymnasium_and_ale_py_has_its_advice():
    vector = gymnasium.vector
    check_hints(
        keywords(ale_py.AtariEnv, ale_py.AtariVectorEnv, gymnasium.make, gymnasium.make_vec)
    )
    check_hints(keywords(vector.SyncVectorEnv, vector.AsyncVectorEnv, wrappers.AtariPreprocessing))
    check_hints(keywords(wrappers.FrameStackObservation, wrappers.TimeLimit, wrappers.StickyAction))
    check_hints(keywords(wrappers.ResizeObservation, wrappers.GrayscaleObservation))
    assert set(RENAMED.values()) <= OPTIONS


@pytest.mark.heavy
def test_every_keyword_of_envpool_and_sb3_has_its_advice():
    import envpool
    from stable_baselines3.common import atari_wrappers as sb3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecFrameStack

    check_hints(set(envpool.make_spec("Pong-v5").config._fields))
    check_hints(keywords(sb3.AtariWrapper, sb3.WarpFrame, sb3.MaxAndSkipEnv, make_vec_env))
    check_hints(keywords(VecFrameStack) - {"venv"})


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("terminal_on_life_loss", "Use episodic_life."),
        ("terminal_on_lives_loss", "Use episodic_life."),
        ("frame_stak", "Did you mean 'frame_stack'?"),
        ("gravity", "go in env_kwargs."),
    ],
)
def test_hints(name, words):
    with pytest.raises(TypeError, match=re.escape(words) + "$"):
        envserver.make("Pong", **{name: 1})


def test_the_advice_for_a_time_limit_works(open_pool):
    assert "env_kwargs={'max_episode_steps': ...}" in ADVICE["max_episode_steps"]
    envs = open_pool("CartPole-v1", env_kwargs={"max_episode_steps": 1})
    envs.reset()
    assert envs.step([0])[3].all()


@pytest.mark.parametrize(
    ("name", "words"),
    [("frame_stack", "stack_num"), ("reward_clipping", "reward_clip"), ("pooling", "make")],
)
def test_the_envpool_adapter_answers_in_envpools_words(name, words):
    with pytest.raises(TypeError, match=words):
        envpool.make_gymnasium("Pong-v5", **{name: 1})


def test_an_adapter_names_no_option_that_its_caller_did_not_pass(place):
    for make, env_id in (
        (envpool.make_gymnasium, "Breakout-v4"),
        (envpool.make_gymnasium, "CartPole-v1"),
        (lambda *given, **more: make_atari_envs(*given, 1, **more), "CartPole-v1"),
    ):
        with pytest.raises(ValueError, match="fixed frame skip") as caught:
            make(env_id, **place.options())
        assert not OPTIONS & set(re.findall(r"\w+", str(caught.value)))


@pytest.mark.parametrize(
    ("env_id", "fast"),
    [("ale_py:ALE/Pong-v5", "ALE/Pong-v5"), ("Pong-v4", "PongNoFrameskip-v4")],
)
def test_a_raw_id_stays_raw_with_one_warning(open_pool, caplog, env_id, fast):
    assert open_pool(env_id, 2, shards=2).single_observation_space.shape == (210, 160, 3)
    (warning,) = caplog.messages
    assert f"The id {fast!r}" in warning
    assert open_pool(fast).settings["engine"] == "native"


@pytest.mark.parametrize(
    ("env_id", "skip", "sticky", "shape"),
    [
        ("Pong-ram-v4", 4, 0, (1, 128)),
        ("ALE/Pong-ram-v5", 4, 0.25, (1, 128)),
        ("ale_py:Pong-ramNoFrameskip-v0", 1, 0.25, (1, 128)),
        ("PongDeterministic-v4", 4, 0, (4, 84, 84)),
        ("SpaceInvadersDeterministic-v0", 3, 0.25, (4, 84, 84)),
    ],
)
def test_a_retired_id_names_a_call_that_works(open_pool, env_id, skip, sticky, shape):
    with pytest.raises(ValueError, match="retired") as caught:
        open_pool(env_id)
    calls = re.findall(r"make\(.*?\)", str(caught.value))
    fast, *others = (eval(call, {"make": open_pool}) for call in calls)
    assert (fast.settings["frame_skip"], fast.settings["repeat_action_probability"]) == (
        skip,
        sticky,
    )
    assert fast.single_observation_space.shape == shape
    assert all(each.single_observation_space.shape == (128,) for each in others)


def test_a_rom_file_opens_its_game(open_pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("My Game (1978).A26", "pong.bin", "nameless"):
        shutil.copy(GAMES["breakout"].rom_path, name)
    given = ["breakout.bin", "My Game (1978).A26", "pong.bin", "./nameless", tmp_path / "nameless"]
    assert open_pool(given).settings["game"] == "Breakout"
    (tmp_path / "Pong").write_text("a file must not hide the game of its name")
    assert open_pool("Pong").settings["game"] == "Pong"
    for other, words in [
        (tmp_path / "Pong", "'Pong' is not one of ALE's ROMs"),
        ("./Pong", "'Pong' is not one of ALE's ROMs"),
        ("roms/pong.bin", "Cannot read the ROM"),
        (tmp_path, "is not a file"),
    ]:
        with pytest.raises(ValueError, match=words):
            open_pool(other)


def test_reaching_for_a_single_env_names_our_ways(open_pool, place):
    envs = open_pool("Pong")
    with envpool.make_gymnasium("Pong-v5", **place.options()) as adapted:
        for attempt in (
            lambda: envs.get_attr("ale"),
            lambda: envs.unwrapped.ale,
            lambda: envs.envs[0],
            lambda: envs.get_action_meanings(),
            lambda: adapted.unwrapped.ale,
        ):
            with pytest.raises(AttributeError, match=r"lives.*'ram'.*render.*snapshot.*meanings"):
                attempt()


@pytest.mark.parametrize("env_id", ["Pong", "CartPole-v1", "FrozenLake-v1"])
@pytest.mark.parametrize("batch_size", [1, 2])
def test_naming_no_env_moves_nothing(open_pool, env_id, batch_size):
    envs, twin = (open_pool(env_id, 2, batch_size=batch_size) for _ in range(2))
    none = (0, *envs.single_observation_space.shape)
    assert envs.reset(env_ids=[])[0].shape == none
    first = envs.reset(seed=5)[0]
    twin.reset(seed=5)
    assert envs.np_random_seed == (5, 6)
    assert np.array_equal(envs.reset(options={"reset_mask": np.zeros(2, bool)})[0], first)
    assert envs.reset(env_ids=np.array([], np.int32))[0].shape == none
    obs, rewards, terminated, truncated, info = envs.step([], [])
    assert {obs.shape[:1], rewards.shape, terminated.shape, truncated.shape} == {(0,)}
    envs.send([], [])
    assert len(envs.recv()[4]["env_id"]) == len(info["env_id"]) == 0
    envs.set_attr("clip_rewards", True, [])
    assert envs.call("render", env_ids=[]) == ()
    with pytest.raises(ValueError, match="names no env"):
        envs.step([0], [])
    assert digest(envs.step([1], [1])) == digest(twin.step([1], [1]))


def test_restore_state_takes_what_clone_state_gave(open_pool):
    envs = open_pool("Breakout", 3, shards=2)
    envs.reset(seed=0)
    states = envs.call("clone_state")
    seen = play(envs, 20)
    assert envs.call("restore_state", states) == (None,) * 3
    assert play(envs, 20) == seen


def test_the_settings_follow_a_restore(open_pool):
    envs, other = open_pool("Pong", 2), open_pool("Pong", 1, clip_rewards=True)
    envs.reset(), other.reset()
    own = envs.snapshot()
    envs.restore(other.snapshot(), [1])
    assert envs.settings["clip_rewards"] == [False, True]
    envs.restore(own)
    assert envs.settings["clip_rewards"] is False


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("env_id", "options"),
    [("Pong", {"render_mode": "human"}), ("CartPole-v1", {"env_kwargs": {"render_mode": "human"}})],
)
def test_a_window_on_this_machine(open_pool, monkeypatch, env_id, options):
    import pygame

    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    envs, twin = open_pool(env_id, 2, **options), open_pool(env_id, 2, render_mode="rgb_array")
    for move in (lambda pool: pool.reset(seed=0), *[lambda pool: pool.step([1, 0])] * 3):
        assert digest(move(envs)) == digest(move(twin))
        shown = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
        assert np.array_equal(shown, np.hstack(twin.render()))
    assert (envs.render_mode, envs.render()) == ("human", None)
    envs.close()
    assert not pygame.display.get_init()


def test_without_pygame_one_line_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", None)
    for make in (envserver.make, envpool.make_gymnasium):
        with pytest.raises(ValueError, match=r"^render_mode='human' needs pygame.*$"):
            make("Pong-v5", render_mode="human")
