"""For drawn ids and keywords, each adapter gives its peer's bytes, or warns, or refuses."""

import logging.handlers
from contextlib import closing, contextmanager
from functools import partial

import cv2
import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from envserver import EnvServerError
from envserver_client.adapters import envpool, tianshou
from envserver_client.adapters.cleanrl import make_atari_envs
from tests.adapters import test_envpool, test_sb3

pytestmark = pytest.mark.heavy

GAMES = st.sampled_from(["Breakout", "Pong", "Asterix", "Qbert", "AirRaid", "DoubleDunk"])
FORMS = ["ALE/{}-v5", "ale_py:ALE/{}-v5", "{}NoFrameskip-v4", "{}NoFrameskip-v0", "{}-v4", "{}"]
IDS = st.builds(str.format, st.sampled_from(FORMS), GAMES)
IN_PROCESS = {"num_workers": 0}


def drawn(examples):
    return settings(max_examples=examples, suppress_health_check=list(HealthCheck))


def some_of(**choices):
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    return st.fixed_dictionaries({}, optional=optional)


@contextmanager
def warnings_logged():
    handler = logging.handlers.BufferingHandler(100)
    logging.getLogger("envserver").addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logging.getLogger("envserver").removeHandler(handler)


@drawn(40)
@given(
    IDS,
    some_of(
        frame_skip=[1, 1, 2, 4],
        noop_max=[0, 1, 7],
        screen_size=[42, 84],
        terminal_on_life_loss=[False, True],
        clip_reward=[False, True],
        action_repeat_probability=[0.0, 0.0, 0.25],
    ),
    some_of(
        frameskip=[1, 3, 9, (2, 4)],
        repeat_action_probability=[0.0, 0.5],
        full_action_space=[False, True],
        difficulty=[0],
        max_num_frames_per_episode=[37, 150],
    ),
)
@example("ALE/Breakout-v5", {"frame_skip": 1}, {})
@example("ALE/Breakout-v5", {"frame_skip": 1, "noop_max": 9}, {"max_num_frames_per_episode": 29})
@example("Breakout-v4", {"frame_skip": 1}, {"frameskip": 30, "repeat_action_probability": 0.5})
def test_stable_baselines(env_id, wrapper_kwargs, env_kwargs):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    keywords = {"wrapper_kwargs": wrapper_kwargs, "env_kwargs": env_kwargs}
    with (
        warnings_logged() as warned,
        closing(make_atari_vec_env(env_id, 1, 7, **keywords, **IN_PROCESS)) as envs,
    ):
        if warned:
            (warning,) = warned
            assert "another pace" in warning.getMessage()
            assert "NoFrameskip" not in env_id
            return
        peer = test_sb3.theirs(env_id, 1, 7, **keywords)
        test_sb3.follow(envs, peer, 70)
        for name in ("get_total_steps", "get_episode_rewards", "get_episode_lengths"):
            assert envs.env_method(name) == peer.env_method(name)


@drawn(30)
@given(
    GAMES,
    st.sampled_from(["gymnasium", "dm", "tianshou"]),
    some_of(
        seed=[0, -7],
        max_episode_steps=[1, 20],
        stack_num=[1, 3],
        frame_skip=[1, 2, 11],
        noop_max=[1, 50],  # with 0, EnvPool itself crashes
        use_fire_reset=[False, True],
        episodic_life=[False, True],
        reward_clip=[False, True],
        zero_discount_on_life_loss=[False, True],
        img_height=[50, 210],
        img_width=[64, 160],
        gray_scale=[False, True],
        use_inter_area_resize=[False, True],
        difficulty=[-1, 0],
        full_action_space=[False, True],
        repeat_action_probability=[0.0, 0.25],
        thread_affinity_offset=[-1],
    ),
)
def test_envpool_and_tianshou(game, flavour, config):
    task = f"{game}-v5"
    if flavour == "tianshou":
        with tianshou.make_async_envs(task, **config, **IN_PROCESS) as envs:
            peer = test_envpool.theirs(task, **config)
            test_envpool.assert_same(envs.reset()[0], peer.reset()[0], ())
            for actions in np.random.default_rng(0).integers(3, size=(60, 1)):
                test_envpool.assert_same(envs.step(actions)[:4], peer.step(actions)[:4], ())
        return
    with envpool.make(task, flavour, **config, **IN_PROCESS) as envs:
        test_envpool.follow(envs, test_envpool.theirs(task, flavour, **config), 60)


def cleanrls_env(env_id, frames):
    """CleanRL's `make_env`, with the gray of the Gymnasium 0.29 that it pins."""
    import ale_py  # noqa: F401
    from stable_baselines3.common import atari_wrappers as sb3

    env = gymnasium.make(env_id, max_num_frames_per_episode=frames)
    env = sb3.EpisodicLifeEnv(sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, 30), 4))
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = sb3.FireResetEnv(env)
    env = gymnasium.wrappers.ResizeObservation(sb3.ClipRewardEnv(env), (84, 84))
    gray = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    env = gymnasium.wrappers.TransformObservation(
        env, partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY), gray
    )
    return gymnasium.wrappers.FrameStackObservation(env, 4)


@drawn(20)
@given(IDS, st.sampled_from([90, 108_000]), st.integers(0, 2**31))
def test_cleanrl(env_id, frames, seed):
    with warnings_logged() as warned:
        try:
            envs = make_atari_envs(env_id, 1, max_episode_frames=frames, **IN_PROCESS)
        except EnvServerError as error:
            assert ("fixed frame skip" in str(error), "NoFrameskip" in env_id) == (True, False)  # noqa: PT017
            return
    with envs:
        if warned:
            assert ("another pace" in warned[0].getMessage(), "NoFrameskip" in env_id) == (
                True,
                False,
            )
            return
        factories = [lambda: cleanrls_env(env_id, frames)]
        peer = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode="SameStep")
        assert np.array_equal(envs.reset(seed=seed)[0], peer.reset(seed=seed)[0])
        for actions in np.random.default_rng(seed).integers(4, size=(70, 1)):
            test_envpool.assert_same(envs.step(actions)[:4], peer.step(actions)[:4], ())
