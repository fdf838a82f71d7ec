"""Under users' own wrappers, `evaluate` gives whole, unclipped games or no normalised score."""

import ale_py
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import envserver

SEED = 3


def fire(observations):
    return np.ones(len(observations), int)


def asterix(**keywords):
    """It has three lives and rewards of 50, and a game takes about a hundred steps."""
    keywords = {"obs_type": "ram", "frameskip": 16, **keywords}
    return gymnasium.make("envserver:envserver/Asterix-v5", **keywords)


def play_alone(env, games):
    scores = []
    for game in range(games):
        env.reset(seed=None if game else SEED)
        scores.append(0)
        while True:
            _, reward, terminated, truncated, _ = env.step(1)
            scores[-1] += reward
            if terminated or truncated:
                break
    assert min(scores) >= 50
    return scores


def assert_whole(result, scores):
    assert result.scores.tolist() == [scores]
    assert result.to_rliable() == pytest.approx((np.mean(scores) - 210) / (8503.3 - 210))


def assert_not_normalized(result, words):
    assert np.isnan(result.human_normalized["mean"])
    with pytest.raises(ValueError, match=words):
        result.to_rliable()


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_rewards_that_wrappers_change_do_not_count(open_pool, mode):
    envs = open_pool(lambda: wrappers.ClipReward(asterix(), 0, 1), autoreset_mode=mode)
    scaled = wrappers.vector.TransformReward(envs, lambda rewards: -rewards)
    assert_whole(envserver.evaluate(scaled, fire, 2, seed=SEED), play_alone(asterix(), 2))


def test_a_lost_life_does_not_restart_the_game(open_pool):
    def make(lives=True):
        env = asterix(frameskip=1, obs_type="grayscale")
        return wrappers.AtariPreprocessing(env, frame_skip=16, terminal_on_life_loss=lives)

    envs = open_pool(make)
    assert_whole(envserver.evaluate(envs, fire, seed=SEED), play_alone(make(False), 1))
    assert envs.get_attr("terminal_on_life_loss") == (True,)


@pytest.mark.heavy
def test_sb3s_lives_are_one_game_which_starts_anew():
    from stable_baselines3.common.atari_wrappers import ClipRewardEnv, EpisodicLifeEnv
    from stable_baselines3.common.monitor import Monitor

    def make():
        return ClipRewardEnv(EpisodicLifeEnv(Monitor(asterix())))

    alone = make()
    alone.reset(seed=SEED)
    while len(scores := alone.get_wrapper_attr("episode_returns")) < 2:
        if alone.step(1)[2]:
            alone.reset()
    with envserver.make(make, num_workers=0) as envs:
        envs.reset(seed=0)
        for _ in range(20):
            envs.step([2])
        assert_whole(envserver.evaluate(envs, fire, 2, seed=SEED), scores)


@pytest.mark.filterwarnings("ignore:.*is out of date")
def test_an_id_with_a_random_frame_skip_is_normalized(open_pool):
    result = envserver.evaluate(open_pool("Asterix-v4", engine="native"), fire, seed=SEED)
    assert_whole(result, play_alone(gymnasium.make("envserver:envserver/Asterix-v4"), 1))


def test_the_env_is_left_as_it_was_even_by_a_policy_that_raises():
    env = asterix()
    with envserver.make(lambda: env, num_workers=0) as envs:
        envs.reset()
        before = set(vars(env)), set(vars(env.unwrapped))
        with pytest.raises(ZeroDivisionError):
            envserver.evaluate(envs, lambda _: 1 / 0)
        assert (set(vars(env)), set(vars(env.unwrapped))) == before


class ResetsTwice(gymnasium.Wrapper):
    def reset(self, **options):
        self.env.reset(**options)
        self.env.step(0)
        return self.env.reset()


def test_a_game_that_a_reset_drops_does_not_count():
    with envserver.make(lambda: ResetsTwice(asterix()), num_workers=0) as envs:
        result = envserver.evaluate(envs, fire, 2, seed=SEED)
    assert_whole(result, play_alone(ResetsTwice(asterix()), 2))


class OnTheEmulator(gymnasium.Wrapper):
    def step(self, action):
        self.unwrapped.ale.act(0)
        return self.env.step(action)


class Clipping(ale_py.env.AtariEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, min(reward, 1), *rest


def namesake():
    env = gymnasium.make("CartPole-v1")
    env.unwrapped.spec = gymnasium.envs.registration.EnvSpec("Asterix", kwargs={"game": "asterix"})
    return env


def invaders(**switches):
    return gymnasium.make("envserver:envserver/SpaceInvaders-v5", frameskip=32, **switches)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: asterix(max_episode_steps=10), "Asterix cut short after 160 frames"),
        (lambda: asterix(max_num_frames_per_episode=160), "Asterix cut short after 160 frames"),
        (lambda: invaders(mode=1), "SpaceInvaders in mode 1"),
        (lambda: invaders(difficulty=1), "SpaceInvaders at difficulty 1"),
        (lambda: OnTheEmulator(asterix()), "Asterix with the rewards of an env of your own"),
        (lambda: Clipping("asterix", frameskip=16), "Asterix with the rewards"),
        (namesake, "Asterix with the rewards"),
    ],
)
def test_any_other_game_has_no_normalized_score(make, words):
    with envserver.make(make, num_workers=0) as envs:
        assert_not_normalized(envserver.evaluate(envs, fire, seed=SEED), words)
