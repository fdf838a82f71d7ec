"""The EnvPool adapter, and with it the `envpool` profile, alone and beside the real EnvPool."""

import gymnasium
import numpy as np
import pytest

from envserver_client.adapters import envpool
from envserver_client.adapters.tianshou import make_async_envs


@pytest.fixture
def ours(place):
    opened = []

    def ours(task, env_type="gymnasium", shards=1, **config):
        config = {**place.options(shards), **config}
        opened.append(envpool.make(task, env_type, **config))
        return opened[-1]

    yield ours
    for envs in opened:
        envs.close()


def theirs(task, env_type="gymnasium", **config):
    import envpool

    return envpool.make(task, env_type, **config)


def assert_same(result, expected, where):
    if isinstance(expected, dict):
        assert result.keys() == expected.keys()
        for name in expected:
            assert_same(result[name], expected[name], (*where, name))
    elif isinstance(expected, tuple):
        assert getattr(result, "_fields", None) == getattr(expected, "_fields", None)
        for place, pair in enumerate(zip(result, expected, strict=True)):
            assert_same(*pair, (*where, place))
    else:
        assert result.dtype == expected.dtype, where
        assert np.array_equal(result, expected), where


def follow(envs, peer, steps):
    assert_same(envs.reset(), peer.reset(), ("reset",))
    script = np.random.default_rng(0).integers(envs.pool.single_action_space.n, size=(steps, 1))
    played = []
    for step, actions in enumerate(script):
        played.append(envs.step(actions))
        assert_same(played[-1], peer.step(actions), (step,))
    return played


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("task", "steps", "config"),
    [
        ("Breakout-v5", 300, {"episodic_life": True, "gray_scale": False, "stack_num": 2}),
        ("Breakout-v5", 200, {"frame_skip": 7, "mode": 8, "difficulty": 1, "seed": -3}),
        ("Breakout-v5", 60, {"frame_skip": 1, "max_episode_steps": 25}),
        ("SpaceInvaders-v5", 150, {"frame_skip": 2, "reward_clip": True, "max_episode_steps": 140}),
        ("Pacman-v5", 40, {"img_height": 110, "img_width": 64, "max_episode_steps": 9}),
        ("Seaquest-v5", 40, {"use_inter_area_resize": False, "max_episode_steps": 30}),
        ("Backgammon-v5", 30, {"full_action_space": True, "max_episode_steps": 20, "noop_max": 1}),
        # Lives and games end during the no-ops of a game that goes on.
        ("Asterix-v5", 150, {"episodic_life": True, "noop_max": 900, "frame_skip": 9}),
        (
            "Breakout-v5",
            150,
            {"use_fire_reset": False, "repeat_action_probability": 0.5, "frame_skip": 9},
        ),
    ],
)
def test_every_step_is_envpools(ours, task, steps, config):
    envs, peer = ours(task, **config), theirs(task, **config)
    assert (envs.observation_space, envs.action_space) == (
        peer.observation_space,
        peer.action_space,
    )
    assert any(step[2][0] or step[3][0] for step in follow(envs, peer, steps))


@pytest.mark.heavy
def test_truncation_wins_a_tie_with_the_limit(ours):
    config = {"episodic_life": True}
    free = follow(ours("Breakout-v5", **config), theirs("Breakout-v5", **config), 70)
    config["max_episode_steps"] = steps = next(
        int(s[4]["elapsed_step"][0]) for s in free if s[2][0]
    )
    tied = follow(ours("Breakout-v5", **config), theirs("Breakout-v5", **config), steps + 2)
    _, _, terminated, truncated, info = tied[steps - 1]
    assert (terminated[0], truncated[0], info["lives"][0]) == (False, True, 4)


@pytest.mark.heavy
@pytest.mark.parametrize("config", [{"episodic_life": True}, {"zero_discount_on_life_loss": True}])
def test_the_dm_flavour_is_envpools(ours, config):
    config = {**config, "max_episode_steps": 70}
    envs, peer = ours("Breakout-v5", "dm", **config), theirs("Breakout-v5", "dm", **config)
    assert envs.action_spec() == peer.action_spec()
    for spec, other in zip(envs.observation_spec()[2:], peer.observation_spec()[2:], strict=True):
        assert (spec.name, spec.shape, spec.dtype) == (other.name, other.shape, other.dtype)
    assert sum(step.discount[0] == 0 for step in follow(envs, peer, 80)) >= 2


@pytest.mark.heavy
def test_subsets_and_explicit_resets_are_envpools(ours):
    config = {
        "num_envs": 3,
        "env_seed": [9, 4, 7],
        "episodic_life": True,
        "render_mode": "rgb_array",
    }
    envs, peer = ours("Breakout-v5", shards=2, **config), theirs("Breakout-v5", **config)
    rng, resets = np.random.default_rng(0), 0
    assert_same(envs.step(np.zeros(3)), peer.step(np.zeros(3)), ("a step that resets",))
    for step in range(100):
        ids = rng.permutation(3)[:2]
        actions = {
            "action": rng.integers(4, size=2, dtype=np.int32),
            "env_id": ids.astype(np.int32),
        }
        assert_same(result := envs.step(actions), peer.step(actions), (step,))
        if len(ended := ids[result[2]]):
            assert_same(envs.reset(ended), peer.reset(ended), (step, "reset"))
            resets += 1
    assert resets
    options = {"reset_mask": [False, True, True]}
    assert_same(envs.reset(options=options), peer.reset(options=options), ("mask",))
    assert_same(envs.render([2, 0]), peer.render([2, 0]), ("render",))


@pytest.mark.heavy
def test_the_legacy_flavour_fits_in_gyms_wrapper(ours):
    import gym

    envs = gym.Wrapper(ours("Pong-v5", "gym", num_envs=2))
    assert isinstance(envs.action_space, gym.spaces.Discrete)
    assert envs.reset().shape == (2, *envs.observation_space.shape)
    assert len(envs.step(np.array([0, 1]))) == 4


def test_what_cleanrls_envpool_scripts_touch(daemon, monkeypatch):
    monkeypatch.setenv("ENVSERVER_ADDRESS", daemon.address)
    config = {"episodic_life": True, "reward_clip": True, "seed": 1, "max_episode_steps": 60}
    with envpool.make("Breakout-v5", env_type="gym", num_envs=1, **config) as envs:
        envs.num_envs = 1
        envs.single_action_space = envs.action_space
        envs.single_observation_space = envs.observation_space
        assert envs.reset().shape == (1, *envs.observation_space.shape) == (1, 4, 84, 84)
        endings = []
        for _ in range(63):
            _, reward, done, info = envs.step(np.array([1]))
            assert reward.dtype == info["reward"].dtype == np.float32
            if done[0]:
                endings.append(
                    (info["lives"][0], info["terminated"][0], info["TimeLimit.truncated"][0])
                )
        assert endings == [(4, 0, False), (3, 0, False), (3, 0, True)]


def test_first_ready_batches_give_each_env_its_own_stream(ours):
    config = {"num_envs": 4, "max_episode_steps": 6, "repeat_action_probability": 0.25}
    together = ours("Pong-v5", **config)
    rounds = [together.reset(), *(together.step(np.full(4, 2 + k % 2)) for k in range(20))]
    envs = ours("Pong-v5", batch_size=2, shards=2, **config)
    assert (envs.is_async, together.is_async, len(envs)) == (True, False, 4)
    assert isinstance(envs, gymnasium.vector.VectorEnv)
    envs.async_reset()
    turns = np.zeros(4, int)
    for _ in range(20):
        obs, *_, info = envs.recv()
        ids = info["env_id"]
        assert len(ids) == 2
        for place, env in enumerate(ids):
            expected = rounds[turns[env]]
            assert np.array_equal(obs[place], expected[0][env])
            assert (
                info["elapsed_step"][place] == expected[-1]["elapsed_step"][env] == turns[env] % 7
            )
        envs.send(2 + turns[ids] % 2, ids)
        turns[ids] += 1
    with pytest.warns(UserWarning, match="make"):
        together.reset(seed=1)
    with pytest.raises(ValueError, match="reset_mask"):
        together.reset(options={"level": 1})


def played_and_saved(ours, file, env_type="gymnasium", **config):
    """Envs in the middle of their second lives."""
    envs = ours("Breakout-v5", env_type, num_envs=2, episodic_life=True, seed=1, **config)
    for _ in range(35):
        envs.step(np.ones(2))
    envs.pool.save(file)
    return envs


def test_first_ready_batches_go_on_from_a_checkpoint(ours, place, tmp_path):
    first = played_and_saved(ours, tmp_path / "envs")
    config = {"num_envs": 2, "batch_size": 1, "episodic_life": True, **place.options(2)}
    with make_async_envs("Breakout-v5", **config) as envs:
        for _ in range(2):  # on new envs, and then with a step under way
            envs.pool.load(tmp_path / "envs"), first.pool.load(tmp_path / "envs")
            assert envs.waiting_id == []
            obs, *_, (info,) = envs.step(np.ones(2), np.arange(2))
            expected, *_, infos = first.step(np.ones(2))
            assert np.array_equal(obs[0], expected[info["env_id"]])
            assert info["elapsed_step"] == infos["elapsed_step"][info["env_id"]] == 34
            assert envs.waiting_id == [1 - info["env_id"]]


@pytest.mark.heavy
def test_compiled_steps_go_on_from_a_checkpoint(ours, tmp_path):
    import jax

    config = {"zero_discount_on_life_loss": True}
    first = played_and_saved(ours, tmp_path / "envs", "dm", **config)
    envs = ours("Breakout-v5", "dm", num_envs=2, episodic_life=True, **config)
    handle, _, _, step = envs.xla()
    envs.pool.load(tmp_path / "envs")
    step, actions, kinds = jax.jit(step), np.ones(2, np.int32), set()
    for turn in range(20):
        handle, result = step(handle, actions)
        assert_same(jax.tree.map(np.asarray, result), first.step(actions), (turn,))
        kinds.update(result.step_type.tolist())
    assert kinds == {0, 1, 2}


@pytest.mark.parametrize(
    ("config", "error", "words"),
    [
        ({"reward_clipping": True}, TypeError, "Use reward_clip"),
        ({"env_type": "jax"}, ValueError, "gymnasium, gym, dm"),
        ({"num_envs": 2, "seed": [1]}, ValueError, "1 seeds for 2 envs"),
        ({"stack_num": 0}, ValueError, "stack_num"),
        ({"render_width": 64}, ValueError, "render_width"),
        ({"render_mode": "ansi"}, ValueError, "rgb_array"),
        ({"gym_reset_return_info": False}, ValueError, "env_type='gym'"),
    ],
)
def test_a_bad_configuration_is_refused_in_envpools_words(ours, config, error, words):
    with pytest.raises(error, match=words):
        ours("Pong-v5", **config)
