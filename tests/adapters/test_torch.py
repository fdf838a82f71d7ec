"""TorchVectorEnv. What it does for a GPU is run here with the CPU as the device."""

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics, TransformObservation
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import envserver
from envserver_client.adapters import envpool

torch = pytest.importorskip("torch")
from envserver_client.adapters.torch import TorchVectorEnv, Transfer  # noqa: E402

pytestmark = pytest.mark.heavy


def as_for_a_gpu(envs):
    wrapper = TorchVectorEnv(envs)
    wrapper._transfer = Transfer(envs, wrapper.device)
    return wrapper


def assert_tensors_of(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        assert_tensors_of(tuple(found[name] for name in expected), tuple(expected.values()))
    elif isinstance(expected, tuple) or getattr(expected, "dtype", None) == np.dtype(object):
        for pair in zip(found, expected, strict=True):
            assert_tensors_of(*pair)
    elif expected is None:
        assert found is None
    else:
        assert found.numpy().dtype == expected.dtype
        assert np.array_equal(found.numpy(), expected)


def test_on_the_cpu_the_tensors_are_the_pools_own_arrays(open_pool, monkeypatch):
    pool = open_pool("Pong", 2)
    envs, results, step = TorchVectorEnv(pool, "cpu"), [], pool.step
    monkeypatch.setattr(pool, "step", lambda *a, **k: results.append(step(*a, **k)) or results[-1])
    envs.reset(seed=0)
    found = envs.step(torch.tensor([1, 2]))
    assert_tensors_of(found, results[0])
    assert [each.data_ptr() for each in found[:4]] == [a.ctypes.data for a in results[0][:4]]
    rollout = torch.zeros((2, 2, 4, 84, 84), dtype=torch.uint8)
    assert (
        envs.step(torch.tensor([1, 2]), out=rollout[1])[0].data_ptr() == results[1][0].ctypes.data
    )
    assert rollout[1].any()


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["gymnasium", "sb3", "envpool", "ale", "cleanrl"]),
    st.sampled_from(["NextStep", "SameStep"]),
    st.sampled_from([1, 4]),
    st.integers(0, 1000),
)
def test_stacks_that_are_kept_on_the_device_are_the_pools(profile, mode, depth, seed):
    options = {"profile": profile, "autoreset_mode": mode, "frame_stack": depth, "num_workers": 0}
    options.update(episodic_life=True, max_episode_frames=700, frame_skip=12)
    rng = np.random.default_rng(seed)
    with (
        envserver.make("Breakout", 3, **options) as pool,
        envserver.make("Breakout", 3, **options) as plain,
    ):
        envs = as_for_a_gpu(pool)
        assert_tensors_of(envs.reset(seed=seed), plain.reset(seed=seed))
        start = plain.snapshot()
        for call in rng.choice(
            ["all", "some", "reset", "behind", "restore"], 60, p=[0.7, 0.15, *[0.05] * 3]
        ):
            ids, actions = rng.permutation(3)[:2], rng.integers(4, size=3)
            if call == "all":
                found, expected = envs.step(torch.from_numpy(actions)), plain.step(actions)
                assert_tensors_of(found, expected)
                found[0].zero_()  # the caller's to change
            elif call == "some":
                envs.send(torch.from_numpy(actions[:2]), torch.from_numpy(ids))
                assert_tensors_of(envs.recv(), plain.step(actions[:2], ids))
            elif call == "reset":
                assert_tensors_of(envs.reset(env_ids=ids), plain.reset(env_ids=ids))
            for each in (pool, plain) if call in ("behind", "restore") else ():
                each.step(actions) if call == "behind" else each.restore(start)


@pytest.mark.parametrize("used", [False, True])
def test_the_stacks_on_the_device_are_a_checkpoints_after_a_load(place, tmp_path, used):
    config = {"num_envs": 2, **place.options(2)}
    with (
        envpool.make_gymnasium("Pong-v5", seed=1, **config) as first,
        envpool.make_gymnasium("Pong-v5", seed=2, **config) as second,
    ):
        envs, actions = as_for_a_gpu(second), np.array([2, 3])
        for each in [first] * 20 + [envs] * 3 * used:
            each.step(actions)
        second.pool.load(first.pool.save(tmp_path / "envs"))
        for _ in range(3):
            assert_tensors_of(envs.step(actions), first.step(actions))


def bytes_of_a_step(envs, monkeypatch):
    envs.reset()
    sizes, upload = [], envs._transfer.upload

    def counted(arrays):
        sizes.append(sum(each.nbytes for each in arrays))
        return upload(arrays)

    monkeypatch.setattr(envs._transfer, "upload", counted)
    stacks = envs.step(torch.zeros(envs.num_envs, dtype=torch.int64))[0]
    (size,) = sizes
    return size / stacks.numel()


def test_a_frame_crosses_once_unless_a_wrapper_may_have_changed_it(open_pool, place, monkeypatch):
    assert (
        bytes_of_a_step(as_for_a_gpu(RecordEpisodeStatistics(open_pool("Pong", 2))), monkeypatch)
        < 0.26
    )
    with envpool.make_gymnasium("Pong-v5", gray_scale=False, **place.options(1)) as colour:
        assert bytes_of_a_step(as_for_a_gpu(colour), monkeypatch) < 0.26
    inverted = TransformObservation(open_pool("Pong", 2), np.invert)
    assert bytes_of_a_step(as_for_a_gpu(inverted), monkeypatch) > 1


@pytest.mark.parametrize("wrap", [TorchVectorEnv, as_for_a_gpu])
def test_other_envs_and_evaluate(open_pool, wrap):
    envs, plain = wrap(open_pool("Pendulum-v1", 2)), open_pool("Pendulum-v1", 2)
    assert_tensors_of(envs.reset(seed=0), plain.reset(seed=0))
    torques = torch.ones((2, 1), requires_grad=True)
    assert_tensors_of(envs.step(torques), plain.step(np.ones((2, 1), np.float32)))
    expected = envserver.evaluate(plain, lambda obs: obs[:, :1], seed=0)
    assert envserver.evaluate(envs, lambda obs: obs[:, :1], seed=0) == expected


def test_mistakes_are_named(open_pool):
    with pytest.raises(TypeError, match="wraps a vector env"):
        TorchVectorEnv(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match="cannot use the device 'cuda:99'"):
        TorchVectorEnv(open_pool("Pong"), "cuda:99")
