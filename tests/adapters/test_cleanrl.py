import numpy as np
import pytest
from gymnasium.spaces import Discrete

from envserver_client.adapters.cleanrl import make_atari_envs


def test_infos_are_those_of_gymnasium_0_29(place, connect):
    options = {"max_episode_frames": 400}
    twin = connect("BreakoutNoFrameskip-v4", 2, profile="cleanrl", **options)
    with make_atari_envs("BreakoutNoFrameskip-v4", 2, 7, **place.options(), **options) as envs:
        assert envs.single_action_space.sample() == Discrete(4, seed=7).sample()
        assert np.array_equal(envs.reset(seed=1)[0], twin.reset(seed=1)[0])
        lives, games = 0, 0
        for actions in np.random.default_rng(0).integers(4, size=(100, 2)):
            obs, _, terminated, truncated, infos = envs.step(actions)
            expected, *_, modern = twin.step(actions)
            ended = terminated | truncated
            assert np.array_equal(obs, expected)
            assert ("final_info" in infos) == ("final_observation" in infos) == ended.any()
            for env, info in enumerate(infos.get("final_info", ())):
                assert (info is not None) == ended[env] == infos["_final_observation"][env]
                assert np.array_equal(infos["final_observation"][env], modern["final_obs"][env])
                if info and "episode" in info:
                    games += 1
                    assert truncated[env]
                    assert info["episode"]["r"] == [modern["final_info"]["game_score"][env]]
                    assert info["episode"]["l"] == [400]
                elif info:
                    lives += 1
        assert games == 2
        assert lives >= 2
    assert envs.closed


def test_reset_goes_on_with_the_game_and_the_pools_own_does_not(place):
    with make_atari_envs("BreakoutNoFrameskip-v4", 1, **place.options()) as envs:
        envs.reset(seed=1)
        for _ in range(50):
            envs.step(np.array([1]))
        assert (envs.reset(seed=2)[1]["lives"], envs.np_random_seed) == ([3], (1,))
        assert envs.pool.reset()[1]["lives"] == [5]


@pytest.mark.parametrize(
    ("env_id", "options", "frames"),
    [("ALE/Pong-v5", {}, 16), ("ALE/Pong-v5", {"frame_skip": 4}, 4), ("pong", {}, 4)],
)
def test_the_wrappers_skip_on_top_of_the_env(caplog, env_id, options, frames):
    with make_atari_envs(env_id, 1, num_workers=0, **options) as envs:
        before, after = envs.reset()[1], envs.step(np.array([0]))[4]
    assert (after["frame_number"] - before["frame_number"], caplog.messages) == ([frames], [])


def test_another_autoreset_mode_is_refused():
    with pytest.raises(ValueError, match="same step"):
        make_atari_envs("Pong", 1, autoreset_mode="NextStep")
