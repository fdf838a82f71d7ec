"""For drawn ids, keywords and sequences of calls, each adapter gives its peer's bytes.

A peer has no checkpoints. It waits while our envs are saved, played on or replaced, and loaded.
"""

from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import gymnasium
import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from envserver_client.adapters import envpool, tianshou
from envserver_client.adapters.cleanrl import make_atari_envs
from tests.adapters import test_envpool, test_sb3
from tests.adapters.test_envpool import assert_same

pytestmark = pytest.mark.heavy

GAMES = st.sampled_from(["Breakout", "Pong", "Asterix", "Qbert", "AirRaid", "DoubleDunk"])
FORMS = ["{}NoFrameskip-v4", "{}NoFrameskip-v0", "{}NoFrameskip", "{}-v4", "{}-v0", "{}"]
FORMS += ["ALE/{}-v5", "ale_py:ALE/{}-v5", "ALE/{}"]
IDS = st.builds(str.format, st.sampled_from(FORMS), GAMES)
SEEDS = st.integers(0, 2**31)
IN_PROCESS = {"num_workers": 0}
PHASES = Phase.explicit, Phase.generate  # shrinking would take minutes
CALLS = {
    "step": 2,
    "play": 4,  # until an episode ends, if that is soon
    "reset": 4,
    "seed": 2,
    "load": 1,
    "load into new": 2,
}


def drawn(examples):
    return settings(max_examples=examples, suppress_health_check=list(HealthCheck), phases=PHASES)


def some_of(**choices):
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    return st.fixed_dictionaries({}, optional=optional)


class Beside:
    """Our envs and their peer. A subclass makes each call on both, and compares the results."""

    def __init__(self, make, peer, seed):
        self.make, self.peer, self.rng = make, peer, np.random.default_rng(seed)

    def follow(self, calls=None):
        weights = np.array([*CALLS.values()])
        calls = calls or self.rng.choice([*CALLS], 14, p=weights / weights.sum())
        with ExitStack() as self.stack:
            self.stack.callback(self.peer.close)
            self.file = Path(self.stack.enter_context(TemporaryDirectory()), "envs")
            self.envs = self.stack.enter_context(closing(self.make()))
            for call in ["start", *calls, "step"]:
                getattr(self, call.replace(" ", "_"))()

    def actions(self):
        return self.rng.integers(3, size=self.envs.num_envs)

    def start(self):
        self.reset()

    def play(self):
        any(self.step() for _ in range(25))

    def load(self):
        self.envs.pool.save(self.file)
        for _ in range(self.rng.integers(20)):
            self.envs.step(self.actions())
        self.envs.pool.load(self.file)

    def load_into_new(self):
        self.envs.pool.save(self.file)
        self.envs = self.stack.enter_context(closing(self.make()))
        self.envs.pool.load(self.file)


def games_of(envs):
    return envs.env_method("get_episode_rewards") + envs.env_method("get_episode_lengths")


class BesideSB3(Beside):
    unused_seed, was_reset = None, False

    def reset(self):
        self.compare(lambda: assert_same(self.envs.reset(), self.peer.reset(), ()))
        infos = (envs.unwrapped.reset_infos for envs in (self.envs, self.peer))
        for ours, theirs in zip(*infos, strict=True):
            assert all(ours[name] == theirs[name] for name in theirs.keys() - {"seeds"})
        self.unused_seed, self.was_reset = None, True

    def step(self):
        return self.compare(partial(test_sb3.step_both, self.envs, self.peer, self.actions()))

    def seed(self):
        self.unused_seed = int(self.rng.integers(100))
        assert self.envs.seed(self.unused_seed) == self.peer.seed(self.unused_seed)

    def compare(self, call):
        """Compare what the call adds to the lists of `Monitor`, and return its result."""
        both = self.envs, self.peer
        counts = [list(map(len, games_of(envs))) for envs in both]
        result = call()
        ours, theirs = (
            [games[count:] for games, count in zip(games_of(envs), before, strict=True)]
            for envs, before in zip(both, counts, strict=True)
        )
        assert ours == theirs
        assert self.envs.env_method("get_total_steps") == self.peer.env_method("get_total_steps")
        return result

    def load(self):
        if self.envs.pool.settings["engine"] != "gymnasium":
            super().load()
            if not self.was_reset:
                self.go_on()

    def load_into_new(self):
        if self.envs.pool.settings["engine"] != "gymnasium":
            super().load_into_new()
            self.go_on()

    def go_on(self):
        """With a step, or as `learn` does, with the model's seed and a reset that moves nothing."""
        self.was_reset = bool(self.rng.integers(2))
        if self.was_reset:
            self.envs.seed(5)
            shown = self.peer.stacked_obs.stacked_obs
            self.compare(lambda: assert_same(self.envs.reset(), shown, ()))
        if self.unused_seed is not None:
            self.envs.seed(self.unused_seed)
        if not self.was_reset:
            self.step()


def follow_sb3(env_id, wrapper_kwargs, env_kwargs, seed, calls=None, count=1, **options):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    keywords = {"wrapper_kwargs": wrapper_kwargs, "env_kwargs": env_kwargs}
    make = partial(make_atari_vec_env, env_id, count, seed, **keywords, **options)
    BesideSB3(make, test_sb3.theirs_by_id(env_id, count, seed, **keywords), seed).follow(calls)


@drawn(30)
@given(
    IDS,
    some_of(
        frame_skip=[1, 1, 2, 4, 25],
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
        max_num_frames_per_episode=[37, 150, 600],
    ),
    SEEDS,
)
@example("ALE/Breakout-v5", {"frame_skip": 1}, {}, 7)
@example("ALE/Breakout-v5", {"frame_skip": 1, "noop_max": 9}, test_sb3.limit(29), 7)
@example("Breakout-v4", {"frame_skip": 1}, {"frameskip": 30, "repeat_action_probability": 0.5}, 7)
def test_stable_baselines(env_id, wrapper_kwargs, env_kwargs, seed):
    follow_sb3(env_id, wrapper_kwargs, env_kwargs, seed, **IN_PROCESS)


@pytest.mark.parametrize(
    ("env_id", "frames", "engine"),
    [
        # With no FIRE, the limit falls in the no-op step of a game that goes on.
        ("AsterixNoFrameskip-v4", 10, "native"),
        # With FIRE, it falls in the second FIRE step.
        ("PongNoFrameskip-v4", 21, "native"),
        ("ALE/Pong-v5", 84, "ale"),
    ],
)
def test_sb3_remembers_a_game_that_ended_in_a_reset(place, env_id, frames, engine):
    calls = ["reset", "load into new", "reset", "step", "seed", "reset", "load", "reset"] * 2
    keywords = {"noop_max": 2}, test_sb3.limit(frames)
    follow_sb3(env_id, *keywords, 3, calls, 2, engine=engine, **place.options(2))


class BesideEnvPool(Beside):
    def start(self):
        self.reset() if self.rng.integers(2) else self.step()

    def step(self):
        actions = self.actions()
        if self.rng.integers(2):
            result = self.envs.step(actions)
        else:
            self.envs.send(actions)
            result = self.envs.recv()
        return self.compare(result, self.peer.step(actions))

    def reset(self):
        self.compare(self.envs.reset(), self.peer.reset())

    def seed(self):
        """EnvPool has no second seed, so this tries its other ways to reset."""
        if self.rng.integers(2):
            ids = self.rng.integers(2, size=1, dtype=np.int32)
            self.compare(self.envs.reset(ids), self.peer.reset(ids))
        else:
            self.envs.async_reset(), self.peer.async_reset()
            self.compare(self.envs.recv(), self.peer.recv())

    def compare(self, result, expected):
        """Returns whether an episode ended."""
        if hasattr(expected, "step_type"):
            assert_same(result, expected, ())
            return expected.last().any()
        if len(expected) == 5 and len(result) == 4:  # the gym flavour
            obs, reward, terminated, truncated, info = expected
            expected = (
                obs,
                reward,
                terminated | truncated,
                {**info, "TimeLimit.truncated": truncated},
            )
        *arrays, info = result
        if not isinstance(info, dict):  # Tianshou's
            info = {name: np.array([row[name] for row in info]) for name in info[0]}
            del expected[-1]["players"]
        assert_same((*arrays, info), expected, ())
        return np.any(arrays[2:])


@drawn(16)
@given(
    GAMES,
    st.sampled_from(["dm", "gymnasium", "gym", "tianshou"]),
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
    SEEDS,
)
@example("Breakout", "dm", {"episodic_life": True, "frame_skip": 11}, 0)
@example("Breakout", "dm", {"zero_discount_on_life_loss": True, "frame_skip": 11}, 1)
@example("Breakout", "gymnasium", {"episodic_life": True, "frame_skip": 11}, 2)
def test_envpool_and_tianshou(game, flavour, config, seed):
    task, config = f"{game}-v5", {"num_envs": 2, "gym_reset_return_info": True, **config}
    make = tianshou.make_async_envs
    if flavour != "tianshou":
        make = partial(envpool.make, env_type=flavour)
    # On one thread, EnvPool gives the results of `async_reset` in the order of the envs.
    peer = test_envpool.theirs(
        task, "dm" if flavour == "dm" else "gymnasium", **config, num_threads=1
    )
    BesideEnvPool(partial(make, task, **config, **IN_PROCESS), peer, seed).follow()


def cleanrls_env(env_id, frames, episodic_life):
    """CleanRL's `make_env`, with the gray of the Gymnasium 0.29 that it pins."""
    import ale_py  # noqa: F401
    from stable_baselines3.common import atari_wrappers as sb3

    env = gymnasium.make(env_id, max_num_frames_per_episode=frames)
    env = gymnasium.wrappers.RecordEpisodeStatistics(env)
    env = sb3.MaxAndSkipEnv(sb3.NoopResetEnv(env, 30), 4)
    if episodic_life:
        env = sb3.EpisodicLifeEnv(env)
    if "FIRE" in env.unwrapped.get_action_meanings():
        env = sb3.FireResetEnv(env)
    env = gymnasium.wrappers.ResizeObservation(sb3.ClipRewardEnv(env), (84, 84))
    gray = gymnasium.spaces.Box(0, 255, (84, 84), np.uint8)
    env = gymnasium.wrappers.TransformObservation(
        env, partial(cv2.cvtColor, code=cv2.COLOR_RGB2GRAY), gray
    )
    return gymnasium.wrappers.FrameStackObservation(env, 4)


class BesideCleanRL(Beside):
    def start(self):
        self.seed()

    def seed(self):
        self.reset(int(self.rng.integers(2**31)))

    def reset(self, seed=None):
        (obs, info), (expected, peer_info) = self.envs.reset(seed=seed), self.peer.reset(seed=seed)
        assert_same((obs, {name: info[name] for name in peer_info}), (expected, peer_info), ())

    def step(self):
        actions = self.actions()
        (*arrays, info), (*expected, peer_info) = self.envs.step(actions), self.peer.step(actions)
        assert_same(tuple(arrays), tuple(expected), ())
        if not np.any(arrays[2:]):
            assert all(np.array_equal(info[name], peer_info[name]) for name in peer_info)
            return False
        assert_same(info["final_observation"][0], peer_info["final_obs"][0], ())
        ours, theirs = info["final_info"][0], peer_info["final_info"]
        assert ("episode" in ours) == ("episode" in theirs)
        for name in "rl" if "episode" in ours else ():
            assert ours["episode"][name] == theirs["episode"][name]
        return True


@drawn(14)
@given(IDS, st.sampled_from([90, 500, 108_000]), st.sampled_from([True, True, False]), SEEDS)
@example("BreakoutNoFrameskip-v4", 108_000, True, 0)
@example("ALE/Breakout-v5", 108_000, True, 1)
def test_cleanrl(env_id, frames, episodic_life, seed):
    options = {"max_episode_frames": frames, "episodic_life": episodic_life, **IN_PROCESS}
    factories = [lambda: cleanrls_env(env_id, frames, episodic_life)]
    peer = gymnasium.vector.SyncVectorEnv(factories, autoreset_mode="SameStep")
    BesideCleanRL(partial(make_atari_envs, env_id, 1, **options), peer, seed).follow()
