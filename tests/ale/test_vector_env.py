"""`envserver.AtariVectorEnv` beside ale-py's."""

import inspect

import ale_py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import envserver

KEYWORDS = st.fixed_dictionaries(
    {"max_num_frames_per_episode": st.sampled_from([108_000, 201, 600])},
    optional={
        **dict.fromkeys(
            ["full_action_space", "continuous", "grayscale", "maxpool", "episodic_life"],
            st.booleans(),
        ),
        **dict.fromkeys(["life_loss_info", "reward_clipping", "use_fire_reset"], st.booleans()),
        "repeat_action_probability": st.just(0.25),
        "continuous_action_threshold": st.just(0.2),
        "autoreset_mode": st.just("SameStep"),
        "img_height": st.sampled_from([64, 210]),
        "img_width": st.sampled_from([80, 160]),
        "stack_num": st.integers(1, 3),
        "frameskip": st.sampled_from([1, 2, 9]),
        "noop_max": st.integers(0, 3),
        "num_threads": st.integers(1, 3),
    },
)


def assert_same(ours, theirs):
    *arrays, infos = ours
    assert list(infos) == list(theirs[-1])
    pairs = [*zip(arrays, theirs[:-1], strict=True), *((infos[k], theirs[-1][k]) for k in infos)]
    for one, other in pairs:
        assert (one.dtype, one.shape) == (other.dtype, other.shape)
        if one is infos.get("final_obs"):  # ale-py leaves the other rows as it found them
            ended = ours[4]["episode_frame_number"] < ours[4]["frame_number"]
            restarted = ended & one.reshape(len(one), -1).any(1)
            one, other = one[restarted], other[restarted]
        assert one.tobytes() == other.tobytes()


def follow(game, keywords, steps):
    ours, theirs = both = [
        kind(game, 2, **keywords) for kind in (envserver.AtariVectorEnv, ale_py.AtariVectorEnv)
    ]
    assert ours.ale.pool.settings["engine"] == "native"
    assert (ours.action_space, ours.observation_space) == (
        theirs.action_space,
        theirs.observation_space,
    )
    assert_same(*(envs.reset(seed=3) for envs in both))
    ours.action_space.seed(0)
    results = []
    for step in range(steps):
        actions = ours.action_space.sample()
        if step % 3:
            results.append(ours.step(actions))
        else:
            ours.send(actions)
            results.append(ours.recv())
        assert_same(results[-1], theirs.step(actions))
        if step % 50 == 25:
            seed, options = (
                np.array([step]) if step > 50 else None,
                {"reset_mask": np.array([False, True])},
            )
            assert_same(*(envs.reset(seed=seed, options=options) for envs in both))
    return results


@pytest.mark.slow
@settings(max_examples=16)
@given(st.sampled_from(["breakout", "space_invaders", "pong"]), KEYWORDS)
def test_any_keywords_give_ale_pys_results(game, keywords):
    follow(game, keywords, 110)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_life_loss_info_reports_a_lost_life_and_plays_on(mode):
    keywords = {"life_loss_info": True, "autoreset_mode": mode, "frameskip": 12}
    results = follow("breakout", keywords, 120)
    lives = np.concatenate([info["lives"][ended] for _, _, ended, _, info in results])
    assert {1, 2, 3, 4} <= set(lives.tolist())
    assert any("final_obs" in each[4] and each[4]["final_obs"].any() for each in results) == (
        mode == "SameStep"
    )


def test_the_first_envs_to_be_ready():
    envs, plain = (
        envserver.AtariVectorEnv("pong", 4, batch_size=2),
        envserver.make("Pong", 4, profile="ale", num_workers=0),
    )
    firsts = dict(enumerate(plain.reset(seed=0)[0]))
    obs, info = envs.reset(seed=0)
    for _ in range(20):
        for stack, env in zip(obs, info["env_id"].tolist(), strict=True):
            assert np.array_equal(
                stack, firsts.pop(env) if env in firsts else plain.step([2], [env])[0][0]
            )
        obs, *_, info = envs.step(np.full(2, 2))


def test_it_has_ale_pys_signature_and_leaves_ale_py_alone():
    assert inspect.signature(envserver.AtariVectorEnv) == inspect.signature(ale_py.AtariVectorEnv)
    assert isinstance(envserver.AtariVectorEnv("pong", 1), ale_py.AtariVectorEnv)
    assert not isinstance(ale_py.AtariVectorEnv("pong", 1), envserver.AtariVectorEnv)


def test_mistakes_are_named_and_move_nothing():
    envs = envserver.AtariVectorEnv("pong", 2)
    with pytest.raises(RuntimeError, match="before reset"):
        envs.step(np.zeros(2, int))
    with pytest.raises(RuntimeError, match="first reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    with pytest.raises(TypeError, match="32 bits"):
        envs.reset(seed=2**31)
    envs.reset()
    for action in (6, -1, 2**32):
        with pytest.raises(ValueError, match="out of range"):
            envs.step(np.array([0, action]))
    assert envs.ale.pool.stats()["steps"] == 0
    with pytest.raises(ValueError, match="autoreset_mode"):
        envserver.AtariVectorEnv("pong", 1, autoreset_mode="Disabled")


def test_what_a_pool_cannot_play_runs_on_ale_py():
    with pytest.warns(RuntimeWarning, match="on ale-py.*frame_stack"):
        envs = envserver.AtariVectorEnv("pong", 1, stack_num=1000, img_height=8, img_width=8)
    envs.reset()
    assert envs.step(np.zeros(1, int))[0].shape == (1, 1000, 8, 8)


@pytest.mark.heavy
@pytest.mark.parametrize("continuous", [False, True])
def test_xla_gives_what_plain_calls_give(continuous):
    import jax

    envs, peer = (
        kind("breakout", 2, continuous=continuous)
        for kind in (envserver.AtariVectorEnv, ale_py.AtariVectorEnv)
    )
    handle, reset, step = envs.xla()
    envs.action_space.seed(0)
    script = np.array([envs.action_space.sample() for _ in range(60)])

    def check(found, expected):
        *arrays, infos = jax.tree.map(np.asarray, found)
        assert_same((*arrays, {name: infos[name] for name in expected[-1]}), expected)

    check(reset(handle, 5)[1], peer.reset(seed=5))
    results = jax.jit(lambda: jax.lax.scan(step, handle, script))()[1]
    for turn, actions in enumerate(script):
        check(jax.tree.map(lambda each, turn=turn: each[turn], results), peer.step(actions))
    mask = np.array([False, True])
    check(reset(handle, 9, mask)[1], peer.reset(seed=9, options={"reset_mask": mask}))
