"""What the peers' users reach for beside `step`: wrappers, specs and evaluation."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest

import envserver
from envserver_client.adapters import cleanrl, envpool


def test_both_kinds_of_gymnasiums_wrappers_take_an_envpool(place):
    with envpool.make_gymnasium("Pong-v5", num_envs=2, **place.options(1)) as envs:
        for wrapper in (gymnasium.Wrapper(envs), gymnasium.vector.VectorWrapper(envs)):
            assert wrapper.reset()[0].shape == (2, 4, 84, 84)
            assert wrapper.step(np.array([0, 1]))[4]["elapsed_step"].tolist() == [1, 1]
            assert wrapper.unwrapped is envs
            assert "Pong" in repr(wrapper) or "task='pong'" in repr(wrapper)
        assert envs.reset(np.array([], np.int32))[0].shape == (0, 4, 84, 84)


def test_vector_wrappers_take_cleanrls_envs(place):
    with cleanrl.make_atari_envs(
        "PongNoFrameskip-v4", 2, max_episode_frames=60, **place.options(1)
    ) as envs:
        wrapper = gymnasium.vector.VectorWrapper(envs)
        wrapper.reset(seed=0)
        infos = [wrapper.step(np.array([0, 1]))[4] for _ in range(15)]
        assert any("final_observation" in info for info in infos)
        assert (wrapper.num_envs, wrapper.unwrapped, envs.closed) == (2, envs.pool, False)
    assert envs.closed


@pytest.mark.parametrize("flavour", ["gymnasium", "gym"])
def test_the_spec_has_the_configuration(place, flavour):
    with envpool.make("Pong-v5", flavour, stack_num=2, **place.options(1)) as envs:
        assert (envs.spec.config.max_episode_steps, envs.spec.config.stack_num) == (27_000, 2)
        assert envs.spec.observation_space.shape == envs.reset()[0].shape[-3:]
        assert pickle.loads(pickle.dumps(envs.spec)).config == copy.deepcopy(envs.spec).config


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "config"),
    [
        ("Pong-v5", {}),
        ("TicTacToe3d-v5", {"num_envs": 4, "batch_size": 2, "gray_scale": False, "img_width": 64}),
        ("Skiing-v5", {"full_action_space": True, "stack_num": 1}),
    ],
)
def test_a_spec_is_envpools(task, config):
    import envpool as real

    ours, theirs = envpool.make_spec(task, **config), real.make_spec(task, **config)
    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    assert (ours.action_spec(), ours.reward_threshold) == (theirs.action_spec(), None)
    assert ours.observation_spec().obs == theirs.observation_spec().obs
    expected = theirs.config._asdict()
    del expected["base_path"]
    assert {name: getattr(ours.config, name) for name in expected} == expected


@pytest.mark.heavy
def test_the_listed_ids_are_envpools_for_atari():
    import envpool as real

    specs = real.registration.registry.specs
    assert set(envpool.list_all_envs()) == {name for name in specs if "atari" in specs[name][0]}


def test_make_spec_refuses_what_make_would():
    with pytest.raises(ValueError, match="Did you mean 'Pong'"):
        envpool.make_spec("Pnog-v5")
    with pytest.raises(ValueError, match="Use stack_num"):
        envpool.make_spec("Pong-v5", frame_stack=2)


def fire(seen):
    def policy(observations):
        seen.add(getattr(observations, "obs", observations).shape)
        return np.ones(2, np.int32)

    return policy


@pytest.mark.parametrize(
    "flavour", ["gymnasium", "gym", pytest.param("dm", marks=pytest.mark.heavy)]
)
def test_evaluate_takes_an_envpool(place, open_pool, flavour):
    seen, config = set(), {"num_envs": 2, "episodic_life": True, "frame_skip": 16}
    plain = open_pool("Asterix", profile="envpool", **config)
    with envpool.make(
        "Asterix-v5", flavour, gray_scale=False, reward_clip=True, **config, **place.options(1)
    ) as envs:
        result = envserver.evaluate(envs, fire(seen), 2, seed=4)
    assert np.array_equal(result.scores, envserver.evaluate(plain, fire(set()), 2, seed=4).scores)
    assert (seen, result.max >= 50) == ({(2, 12, 84, 84)}, True)


@pytest.mark.heavy
@pytest.mark.parametrize("wrapper_kwargs", [{}, {"action_repeat_probability": 0.1}])
def test_evaluate_takes_sb3s_envs_in_their_wrappers(wrapper_kwargs, open_pool, place):
    from stable_baselines3.common.vec_env import VecTransposeImage

    from envserver_client.adapters.sb3 import make_atari_vec_env

    seen, game = set(), "AsterixNoFrameskip-v4"
    envs = make_atari_vec_env(game, 2, wrapper_kwargs=wrapper_kwargs, **place.options(1))
    result = envserver.evaluate(VecTransposeImage(envs), fire(seen), seed=4)
    envs.close()
    assert (seen, list(result.per_game)) == ({(2, 4, 84, 84)}, ["Asterix"])
    assert result.min >= 50
    assert not (result.scores % 50).any()
    if not wrapper_kwargs:
        assert result == envserver.evaluate(open_pool(game, 2, profile="sb3"), fire(set()), seed=4)


def test_evaluate_takes_cleanrls_envs(place, open_pool):
    game = "AsterixNoFrameskip-v4"
    with cleanrl.make_atari_envs(game, 2, **place.options(1)) as envs:
        result = envserver.evaluate(envs, fire(set()), seed=4)
    assert result == envserver.evaluate(open_pool(game, 2, profile="cleanrl"), fire(set()), seed=4)


@pytest.mark.heavy
@pytest.mark.parametrize("adapter", ["cleanrl", "sb3", "sb3's own wrappers"])
def test_evaluate_starts_new_games_where_reset_would_not(adapter):
    from envserver_client.adapters.sb3 import make_atari_vec_env

    game, seen = "BreakoutNoFrameskip-v4", []
    if adapter == "cleanrl":
        envs = cleanrl.make_atari_envs(game, 1, max_episode_frames=300, num_workers=0)
        envs = gymnasium.vector.VectorWrapper(envs)
    else:
        keywords = {"env_kwargs": {"max_num_frames_per_episode": 300}, "num_workers": 0}
        sticky = {} if adapter == "sb3" else {"action_repeat_probability": 0.1}
        envs = make_atari_vec_env(game, wrapper_kwargs=sticky, **keywords)

    def policy(observations):
        seen[-1].append(observations)
        return np.array([1])

    for seed in (4, 4, None):
        seen.append([])
        envserver.evaluate(envs, policy, seed=seed)
        for _ in range(40):
            envs.step(np.array([1]))
    envs.close()
    assert np.array_equal(seen[0], seen[1])
    assert len(seen[2]) > 50  # the rest of the old game would take half as many


def test_rllibs_way_to_make_envs_samples():
    envs = gymnasium.make_vec("envserver/Pong-v5", 2, vectorization_mode="sync")
    envs.reset(seed=0)
    assert envs.step(np.array([0, 1]))[0].shape == (2, 210, 160, 3)
