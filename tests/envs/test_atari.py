"""What an Atari pool offers beyond the peers."""

import gymnasium
import numpy as np
import pytest

import envserver
from envserver.atari.plan import make_plan
from envserver_client import table as t
from envserver_client.options.reading import check_options
from tests.envs.local import Local
from tests.envs.peers import random_actions


def assert_each_plays_as_alone(envs, solos, steps=25):
    obs, _ = envs.reset(seed=3)
    expected = [solo.reset(3 + env) for env, solo in enumerate(solos)]
    for actions in random_actions(envs.single_action_space, steps, len(solos)):
        assert np.array_equal(obs, [seen.obs[0] for seen in expected])
        obs, *_ = envs.step(actions)
        expected = [solo.step([action]) for solo, action in zip(solos, actions, strict=True)]
    assert len({stack.tobytes() for stack in obs}) == len(solos)


def test_games_of_other_heights_and_actions_share_a_pool(open_pool):
    games = ["Pong", "AirRaid", "Breakout"]
    envs = open_pool(games, shards=2)
    assert envs.single_action_space.n == 18
    assert list(envs.get_attr("game")) == envs.settings["game"] == games
    assert_each_plays_as_alone(envs, [Local(game, full_action_space=True) for game in games])


def test_each_env_has_its_own_mode_and_difficulty(open_pool):
    modes, levels = [None, 4, 0], [0, None, 1]
    envs = open_pool("Breakout", 3, mode=modes, difficulty=levels, shards=2)
    solos = [Local("Breakout", mode=m, difficulty=d) for m, d in zip(modes, levels, strict=True)]
    assert_each_plays_as_alone(envs, solos)


@pytest.mark.parametrize(
    ("games", "options", "words"),
    [
        (["Pong"], {"mode": 7}, r"Pong has no mode 7; it has \[0, 1\]"),
        (["Pong"], {"difficulty": [0, 1]}, "2 entries for 1 envs"),
        (["Pong", "AirRaid"], {"screen_size": None}, "common screen_size"),
        (["Pong", "AirRaid"], {"info_rgb": True}, "one height"),
        (["Pong-v5", "PongNoFrameskip-v4"], {}, "stickiness"),
        (["Pong", "CartPole-v1"], {}, "Unknown game 'CartPole-v1'"),
        (["Pong"], {"ram_labels": {"lives": 3}}, "cannot be a RAM label"),
        (["Pong"], {"ram_labels": {"ball": 128}}, "at most 127"),
    ],
)
def test_a_pool_that_cannot_be_is_refused(games, options, words):
    with pytest.raises(ValueError, match=words):
        make_plan(games, check_options(options))


def test_ram_labels_and_pictures_in_the_infos_are_the_consoles(open_pool):
    envs = open_pool(
        "BreakoutNoFrameskip-v4",
        noop_max=0,
        frame_skip=1,
        max_episode_frames=30,
        autoreset_mode="SameStep",
        info_ram=True,
        info_rgb=True,
        ram_labels={"ball_x": 99},
    )
    peer = gymnasium.make("BreakoutNoFrameskip-v4")

    def check(info, picture):
        ram = peer.unwrapped.ale.getRAM()
        assert np.array_equal(info["ram"], [ram])
        assert np.array_equal(info["rgb"], [picture])
        assert info["ball_x"].tolist() == [ram[99]]
        assert info["_ball_x"].all()

    check(envs.reset(seed=0)[1], peer.reset(seed=0)[0])
    for _ in range(30):
        *_, info = envs.step([1])
        check(info.get("final_info", info), peer.step(1)[0])
    assert info["final_info"]["ball_x"][0] > 0
    check(info, picture := peer.reset()[0])
    assert np.array_equal(envs.render(), [picture])


@pytest.mark.parametrize("profile", ["gymnasium", "sb3"])
def test_switches_work_on_a_live_pool_env_by_env(open_pool, profile):
    options = {"profile": profile, "obs_type": "ram", "frame_skip": 8}
    envs = open_pool("Asterix", 2, episodic_life=False, clip_rewards=True, **options)
    envs.reset(seed=0)
    envs.set_attr("episodic_life", [True, False])
    envs.set_attr("clip_rewards", False, env_ids=[0])
    assert envs.settings["episodic_life"] == [True, False]
    solos = [
        Local("Asterix", episodic_life=on, clip_rewards=not on, **options) for on in (True, False)
    ]
    for env, solo in enumerate(solos):
        solo.reset(env)
    most, lives_lost = np.zeros(2), np.zeros(2, int)
    for actions in random_actions(envs.single_action_space, 100, 2):
        obs, rewards, terminated, *_ = envs.step(actions)
        for env, solo in enumerate(solos):
            seen = solo.step(actions[env : env + 1])
            assert np.array_equal(obs[env], seen.newest[0])
            assert (rewards[env], terminated[env]) == (seen.rewards[0], seen.terminated[0])
            lives_lost[env] += terminated[env] and not seen.table[t.GAME_OVER, 0]
        most = np.maximum(most, rewards)
    assert most.tolist() == [50, 1]
    assert (lives_lost > 0).tolist() == [True, False]
    with pytest.raises(AttributeError, match="cannot be set"):
        envs.set_attr("frame_skip", 2)


def test_continuous_actions_travel_and_may_leave_their_bounds(open_pool):
    envs, solo = open_pool("Breakout", continuous=True), Local("Breakout", continuous=True)
    assert envs.settings["engine"] == "native"
    envs.reset(seed=0)
    solo.reset(0)
    for actions in np.random.default_rng(0).normal(0, 3, (30, 1, 3)):
        assert np.array_equal(envs.step(actions)[0], solo.step(actions).obs)


def test_gymnasium_makes_a_pool_from_an_id(place):
    keywords = {"num_envs": 2, "frame_stack": 2, **place.options()}
    with gymnasium.make_vec("envserver:envserver/Pong-v5", **keywords) as envs:
        assert isinstance(envs, envserver.RemoteVectorEnv)
        assert np.array_equal(envs.reset(seed=0)[0], Local("Pong", 2, frame_stack=2).reset(0).obs)
    with gymnasium.make_vec(envs.spec) as again:
        assert again.observation_space.shape == (2, 2, 84, 84)


@pytest.mark.parametrize("profile", ["gymnasium", "sb3", "envpool", "ale"])
def test_continuous_actions_give_the_ale_engines_bytes(open_pool, profile):
    """In games with paddles and without, and in one that lacks the actions that fire."""
    games, rng = ["Breakout", "Pong", "Boxing", "LostLuggage"], np.random.default_rng(0)
    options = {"continuous": True, "profile": profile, "repeat_action_probability": 0.25}
    options.update(episodic_life=True, max_episode_frames=300)
    for chosen in (games[:3], games[3:]):
        ours = open_pool(chosen, shards=min(2, len(chosen)), **options)
        with envserver.make(chosen, engine="ale", num_workers=0, **options) as theirs:
            assert ours.settings["engine"] == "native"
            ours.reset(seed=1), theirs.reset(seed=1)
            for step in range(100):
                ids = rng.permutation(len(chosen))[: 2 if step % 3 else 3]
                actions = rng.uniform([-0.2, -4, 0], [1.5, 4, 1], (len(ids), 3))
                if step % 7 == 0:  # a state has the strength that may stick
                    state = ours.snapshot()
                    ours.step(actions[:, ::-1], ids)
                    ours.restore(state)
                pairs = zip(ours.step(actions, ids)[:4], theirs.step(actions, ids)[:4], strict=True)
                assert all(np.array_equal(*pair) for pair in pairs)
