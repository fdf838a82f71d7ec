"""`out=`: observations that are written into the caller's own array."""

import gymnasium
import numpy as np
import pytest

from envserver import EnvServerError
from tests.client.runs import digest, script

N = 4
SHAPE = (N, 4, 84, 84)


@pytest.fixture(scope="module")
def pools(place):
    options = {"max_episode_frames": 80, "autoreset_mode": "same_step"}
    with (
        place.open("Seaquest", N, 2, **options) as envs,
        place.open("Seaquest", N, **options) as twin,
    ):
        yield envs, twin


@pytest.fixture
def twins(pools):
    for pool in pools:
        pool.reset(seed=0)
    return pools


def test_a_rollout_buffer_is_filled_in_place(twins):
    envs, twin = twins
    buffer, expected = np.full((41, *SHAPE), 9, np.uint8), []
    for time, actions in enumerate(script(envs, 40)):
        out = buffer[time]
        result = (
            envs.step(actions, out=out) if time % 3 else envs.send(actions) or envs.recv(out=out)
        )
        expected.append(twin.step(actions))
        assert result[0] is out
        assert digest(result) == digest(expected[-1])
    assert any(result[3].any() for result in expected)
    assert np.array_equal(buffer[:40], [result[0] for result in expected])
    assert (buffer[40] == 9).all()


def test_one_array_may_be_reused_and_scribbled_on_at_any_alignment(twins):
    envs, twin = twins
    out = np.empty(1 + np.prod(SHAPE), np.uint8)[1:].reshape(SHAPE)
    for actions in script(envs, 8):
        assert np.array_equal(envs.step(actions, out=out)[0], twin.step(actions)[0])
        out[:] = 1
    assert np.array_equal(envs.step([1, 2], [3, 0], out=out[:2])[0], twin.step([1, 2], [3, 0])[0])


def read_only():
    return np.frombuffer(bytes(int(np.prod(SHAPE))), np.uint8).reshape(SHAPE)


@pytest.mark.parametrize(
    ("make_out", "kind", "words"),
    [
        (lambda: np.empty((N + 1, 4, 84, 84), np.uint8), ValueError, r"shape \(4, 4, 84, 84\)"),
        (lambda: np.empty((N, 84, 84, 4), np.uint8), ValueError, "shape"),
        (lambda: np.empty(SHAPE, np.float32), TypeError, "dtype uint8, not float32"),
        (lambda: np.empty(SHAPE, np.int8), TypeError, "dtype uint8"),
        (lambda: np.empty(SHAPE, np.uint8, order="F"), ValueError, "C-contiguous"),
        (lambda: np.empty((N, 2, 4, 84, 84), np.uint8)[:, 0], ValueError, "C-contiguous"),
        (lambda: np.empty(SHAPE, np.uint8)[::-1], ValueError, "C-contiguous"),
        (read_only, ValueError, "read-only"),
        (lambda: bytearray(int(np.prod(SHAPE))), TypeError, "NumPy array, not bytearray"),
    ],
)
def test_an_unfit_array_is_refused_before_any_env_moves(twins, make_out, kind, words):
    envs, twin = twins
    with pytest.raises(kind, match=words) as caught:
        envs.step([1] * N, out=make_out())
    assert isinstance(caught.value, EnvServerError)
    envs.send([2] * N)
    with pytest.raises(kind, match=words):
        envs.recv(out=make_out())
    assert digest(envs.recv()) == digest(twin.step([2] * N))


def test_first_ready_batches(open_pool):
    envs, twin = open_pool("Pong", N, shards=2, batch_size=2), open_pool("Pong", N)
    expected = [twin.reset(seed=0)[0], *(twin.step([2] * N)[0] for _ in range(12))]
    envs.async_reset(seed=0)
    out, times = np.empty((2, 4, 84, 84), np.uint8), np.zeros(N, int)
    result = envs.recv(out=out)
    for _ in range(10):
        ids = result[4]["env_id"]
        assert result[0] is out
        assert np.array_equal(out, [expected[times[env]][env] for env in ids])
        times[ids] += 1
        with pytest.raises(ValueError, match="shape"):
            envs.step([2, 2], out=np.empty(SHAPE, np.uint8))
        result = envs.step([2, 2], out=out)


def test_other_envs(open_pool):
    envs, peer = open_pool("CartPole-v1", 2), gymnasium.make_vec("CartPole-v1", 2, "sync")
    out = np.empty((2, 4), np.float32)
    assert np.array_equal(envs.reset(seed=0)[0], peer.reset(seed=0)[0])
    assert envs.step([0, 1], out=out)[0] is out
    assert np.array_equal(out, peer.step([0, 1])[0])
    lake = open_pool("FrozenLake-v1")
    lake.reset()
    with pytest.raises(ValueError, match="observations that are arrays"):
        lake.step([0], out=np.empty(1, np.int64))


@pytest.mark.parametrize(
    "keep", [lambda obs: obs, lambda obs: obs[3:5, -1], memoryview, lambda obs: obs.T.view(np.int8)]
)
def test_a_large_results_memory_is_used_again_only_once_the_learner_has_let_go(open_pool, keep):
    envs = open_pool("Pong", 32, obs_type="rgb", noop_max=0)
    envs.reset(seed=0)
    actions = np.ones(32, int)
    kept = keep(envs.step(actions)[0])
    before, places = bytes(kept), set()
    for _ in range(12):
        obs = envs.step(actions)[0]
        places.add(obs.ctypes.data)
        assert not np.shares_memory(obs, kept)
    assert bytes(kept) == before
    assert len(places) <= 3  # a connection's thread may hold one for a moment longer
    assert np.array_equal(obs, envs.restore(envs.snapshot())[0])
