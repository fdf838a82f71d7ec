"""The vector env's contract: shapes, ownership of results, bad input and the order of calls."""

import copy
import os
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space

from envserver import EnvServerError

N = 4
NOOPS = [0] * N


@pytest.fixture(scope="module")
def pool(place):
    with place.open("Seaquest", N, shards=2) as envs:
        yield envs


@pytest.fixture
def envs(pool):
    pool.reset(seed=0)
    return pool


@pytest.fixture(scope="module")
def script():
    return np.random.default_rng(0).integers(18, size=(12, N))


@pytest.fixture(scope="module")
def expected(pool, script):
    """The stacks after a reset, and after each step of the script."""
    return [pool.reset(seed=0)[0], *(pool.step(actions)[0] for actions in script)]


def test_is_a_gymnasium_vector_env(envs):
    assert isinstance(envs, gymnasium.vector.VectorEnv)
    assert envs.observation_space == batch_space(envs.single_observation_space, N)
    assert envs.observation_space.sample() in envs.observation_space
    assert envs.metadata["autoreset_mode"] is envs.autoreset_mode is AutoresetMode.NEXT_STEP
    obs, rewards, terminated, truncated, info = envs.step(envs.action_space.sample())
    assert obs in envs.observation_space
    assert obs.shape == (N, 4, 84, 84)
    assert (rewards.dtype, terminated.dtype, truncated.dtype) == (np.float64, bool, bool)
    names = {
        "lives",
        "life_lost",
        "raw_reward",
        "game_over",
        "frame_number",
        "episode_frame_number",
    }
    assert info.keys() == names | {f"_{name}" for name in names}
    assert envs.lives() == info["lives"].tolist() == [4] * N


def test_results_belong_to_the_caller(envs, script, expected):
    held = envs.step(script[0])
    kept = copy.deepcopy(held)
    *arrays, info = envs.step(script[1])
    for array in (*arrays, *info.values()):
        array[...] = 1
    assert np.array_equal(envs.step(script[2])[0], expected[3])
    np.testing.assert_equal(held, kept)


@pytest.mark.parametrize(
    ("actions", "says"),
    [
        (1, "shape"),
        ([0, 0, 0], "shape"),
        ([[0]] * N, "shape"),
        ([0, 0, 0, -1], "-1 at position 3 is out of range"),
        ([0, 0, 0, 18], "18 at position 3 is out of range"),
        ([0, 0, 0, 256], "out of range"),
        ([0, 0, 0, 2**70], "integers"),
        ([0, 0, 0, 1.5], "integers"),
        ([0, 0, [0], 0], "cannot be read"),
        (["0"] * N, "integers"),
        (None, "shape"),
    ],
)
def test_bad_actions_move_no_env(envs, script, expected, actions, says):
    with pytest.raises(ValueError, match=says) as caught:
        envs.step(actions)
    assert isinstance(caught.value, EnvServerError)
    assert np.array_equal(envs.step(script[0])[0], expected[1])


@pytest.mark.parametrize("dtype", [np.uint8, np.int32, ">i8", np.uint64])
def test_any_integer_type_is_an_action(envs, script, expected, dtype):
    for actions in script:
        obs = envs.step(np.repeat(actions.astype(dtype), 2)[::2])[0]
    assert np.array_equal(obs, expected[-1])


@pytest.mark.parametrize(
    ("arguments", "kind", "says"),
    [
        ({"seed": [1, 2]}, ValueError, "2 seeds for 4 envs"),
        ({"seed": -1}, ValueError, "at least 0"),
        ({"seed": 1.5}, TypeError, "whole number"),
        ({"options": {"reset_mask": [True] * N}}, TypeError, "dtype bool"),
        ({"options": {"reset_mask": np.ones(N, int)}}, TypeError, "dtype bool"),
        ({"options": {"reset_mask": np.ones(3, bool)}}, ValueError, "shape"),
        ({"env_ids": [0, 0]}, ValueError, "twice"),
        ({"env_ids": [N]}, ValueError, "no env 4"),
    ],
)
def test_bad_resets_move_no_env(envs, script, expected, arguments, kind, says):
    with pytest.raises(kind, match=says):
        envs.reset(**arguments)
    assert np.array_equal(envs.step(script[0])[0], expected[1])


@pytest.mark.parametrize("chosen", [[2], [0, 1], [1, 3], [0, 1, 2, 3]])
def test_a_mask_leaves_the_other_envs_alone(envs, script, expected, chosen):
    for actions in script[:6]:
        envs.step(actions)
    mask = np.isin(np.arange(N), chosen)
    options = {"reset_mask": mask}
    obs, info = envs.reset(seed=np.int64(0), options=options)
    assert options == {"reset_mask": mask}
    assert np.array_equal(info["_lives"], mask)
    assert np.array_equal(obs, np.where(mask[:, None, None, None], expected[0], expected[6]))
    obs = envs.step(np.where(mask, script[0], script[6]))[0]
    assert np.array_equal(obs, np.where(mask[:, None, None, None], expected[1], expected[7]))


def test_calls_out_of_order(envs, script, expected):
    with pytest.raises(EnvServerError, match="Call send"):
        envs.recv()
    envs.send(script[0])
    for again in (envs.send, envs.step):
        with pytest.raises(EnvServerError, match="Call recv"):
            again(script[1])
    assert len(envs.render()) == N
    assert np.array_equal(envs.recv()[0], expected[1])
    with pytest.raises(EnvServerError, match="Call send"):
        envs.recv()
    envs.send(script[1])
    assert np.array_equal(envs.reset(seed=0)[0], expected[0])
    assert np.array_equal(envs.step(script[0])[0], expected[1])


def test_envs_step_by_id_in_the_order_asked(envs, script, expected):
    groups = np.array([3, 0]), np.array([1, 2])
    for actions, stacks in zip(script, expected[1:], strict=True):
        for ids in groups:
            envs.send(actions[ids], ids)
        for ids in groups:
            obs, *_, info = envs.recv()
            assert np.array_equal(info["env_id"], ids)
            assert np.array_equal(obs, stacks[ids])
    obs, info = envs.reset(seed=0, env_ids=[2])
    assert np.array_equal(obs, expected[0][[2]])


@pytest.mark.parametrize(("batch_size", "shards"), [(1, 2), (2, 2), (3, 1)])
def test_first_ready_batches_give_each_env_its_own_stream(
    open_pool, script, expected, batch_size, shards
):
    envs = open_pool("Seaquest", N, batch_size=batch_size, shards=shards)
    envs.async_reset(seed=0)
    times = np.zeros(N, int)
    while waiting := np.count_nonzero(times < len(expected)):
        obs, *_, info = envs.recv()
        ids = info["env_id"]
        assert len(ids) == min(batch_size, waiting)
        for env, stack in zip(ids, obs, strict=True):
            assert np.array_equal(stack, expected[times[env]][env])
        times[ids] += 1
        if len(going := ids[times[ids] < len(expected)]):
            envs.send(script[times[going] - 1, going], going)


def test_render_and_attributes(envs):
    pictures = envs.render()
    assert isinstance(pictures, tuple)
    assert [(each.shape, each.dtype) for each in pictures] == [((210, 160, 3), np.uint8)] * N
    assert envs.get_attr("np_random_seed") == (0, 1, 2, 3)
    assert envs.get_attr("np_random_seed", [3, 1]) == (3, 1)
    assert envs.call("get_action_meanings")[0][:2] == ["NOOP", "FIRE"]
    with pytest.raises(AttributeError, match="Did you mean 'lives'"):
        envs.get_attr("live")
    with pytest.raises(ValueError, match="True or False"):
        envs.set_attr("clip_rewards", [True, True, True, "yes"])
    assert envs.get_attr("clip_rewards") == (False,) * N


def test_stats_count_steps_and_bytes(envs, place):
    before = envs.stats()
    envs.step(NOOPS)
    envs.step([0], [1])
    after = envs.stats()
    assert after["steps"] - before["steps"] == N + 1
    assert (after["bytes_received"] > before["bytes_received"]) == bool(place.address)
    assert after["recoveries"] == 0


def test_a_pool_stays_in_its_own_process(envs, script, expected):
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(envs)
    if not (child := os.fork()):
        try:
            envs.step(NOOPS)
        except EnvServerError as error:
            envs.close()
            os._exit(0 if "fork" in str(error) else 1)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(envs.step(script[0])[0], expected[1])


def test_steps_need_a_reset_first(open_pool):
    envs = open_pool("Pong", 2, autoreset_mode="disabled", max_episode_frames=40, noop_max=0)
    with pytest.raises(EnvServerError, match="Env 0 has not been reset"):
        envs.step([0, 0])
    with pytest.raises(EnvServerError, match="Env 1 has not been reset"):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    for _ in range(10):
        truncated = envs.step([0, 0])[3]
    assert truncated.all()
    envs.reset(env_ids=[0])
    with pytest.raises(EnvServerError, match="Env 1 has ended"):
        envs.step([0, 0])
    assert envs.step([0], [0])[4]["episode_frame_number"].tolist() == [4]
    envs.close()
    envs.close()
    with pytest.raises(EnvServerError, match="closed"):
        envs.reset()
