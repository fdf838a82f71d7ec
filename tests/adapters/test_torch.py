"""TorchVectorEnv. What it does for a GPU is run on any that is here, and on the CPU."""

import itertools
import sys
from contextlib import nullcontext
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers.vector import RecordEpisodeStatistics, TransformObservation
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import envserver
from envserver_client.adapters import envpool
from envserver_client.errors import CallOrderError

torch = pytest.importorskip("torch")
from envserver_client.adapters.torch import TorchVectorEnv, block, stacks, trees  # noqa: E402

pytestmark = pytest.mark.heavy


def on(device, envs):
    wrapper = TorchVectorEnv(envs, device)
    wrapper._use_device()
    return wrapper


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def device(request):
    if request.param == "cpu":
        return "cpu"
    if not torch.accelerator.is_available():
        pytest.skip("needs a GPU")
    return torch.accelerator.current_accelerator()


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
        if found.is_mps and expected.dtype == np.float64:
            expected = expected.astype(np.float32)
        assert found.numpy(force=True).dtype == expected.dtype
        assert np.array_equal(found.numpy(force=True), expected)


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
    envs.send(torch.tensor([1, 2]), out=rollout[0])
    assert envs.recv()[0].data_ptr() == rollout.data_ptr()


CALLS = ["all"] * 12 + ["out", "some", "halves", "mixed", "reset", "mask", "behind", "restore"]


def scribble(result):
    """A result is the caller's to change."""
    for each in (*result[:-1], *result[-1].values()):
        if isinstance(each, torch.Tensor):
            each.zero_()


@settings(max_examples=16, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    profile=st.sampled_from(["gymnasium", "sb3", "envpool", "envpool", "ale", "cleanrl"]),
    mode=st.sampled_from(["NextStep", "SameStep"]),
    depth=st.sampled_from([4, 1, 3]),
    look=st.sampled_from([{}, {"screen_size": 31, "obs_type": "rgb"}, {"info_ram": True}]),
    seed=st.integers(0, 1000),
)
def play_mixed_calls(place, device, profile, mode, depth, look, seed):
    options = {"profile": profile, "autoreset_mode": mode, "frame_stack": depth, **look}
    options.update(episodic_life=True, max_episode_frames=700, frame_skip=12)
    rng = np.random.default_rng(seed)
    with (
        place.open("Breakout", 3, 2, **options) as pool,
        envserver.make("Breakout", 3, num_workers=0, **options) as plain,
    ):
        envs = on(device, pool)
        assert_tensors_of(envs.reset(seed=seed), plain.reset(seed=seed))
        start, kept = plain.snapshot(), []
        rollout = torch.zeros((2, *pool.observation_space.shape), dtype=torch.uint8, device=device)
        for call in rng.choice(CALLS, 100):
            ids, actions = rng.permutation(3), rng.integers(4, size=3)
            if call == "all":
                found, expected = envs.step(torch.tensor(actions).to(device)), plain.step(actions)
                assert_tensors_of(found, expected)
                scribble(found) if rng.integers(2) else kept.append((found, expected))
            elif call == "out":
                found = envs.step(actions, out=(row := rollout[1]))
                assert found[0] is row
                assert_tensors_of(found, plain.step(actions))
            elif call == "some":
                found = envs.step(actions[:2], torch.from_numpy(ids[:2]))
                assert_tensors_of(found, plain.step(actions[:2], ids[:2]))
            elif call == "halves":
                envs.send(actions[:1], ids[:1], out=(first := rollout[0, :1]))
                envs.send(actions[1:], ids[1:])
                found = envs.recv(), envs.recv(out=(second := rollout[0, 1:]))
                assert (found[0][0] is first, found[1][0] is second) == (True, True)
                assert_tensors_of(found[0], plain.step(actions[:1], ids[:1]))
                assert_tensors_of(found[1], plain.step(actions[1:], ids[1:]))
            elif call == "mixed":
                pool.send(actions)
                assert_tensors_of(envs.recv(), plain.step(actions))
                envs.send(actions)
                assert np.array_equal(pool.recv()[0], plain.step(actions)[0])
            elif call == "reset":
                envs.send(actions[:1], ids[:1])  # which the reset drops
                plain.step(actions[:1], ids[:1])
                assert_tensors_of(envs.reset(env_ids=ids[:2]), plain.reset(env_ids=ids[:2]))
            elif call == "mask":
                masked = {"reset_mask": ids == 0}
                assert_tensors_of(envs.reset(options=masked), plain.reset(options=masked))
            for each in (pool, plain) if call in ("behind", "restore") else ():
                each.step(actions) if call == "behind" else each.restore(start)
        assert_tensors_of(*zip(*kept, strict=True))


def test_stacks_that_are_kept_on_the_device_are_the_pools(place, device):
    play_mixed_calls(place, device)


@pytest.mark.parametrize("engine", ["native", "ale"])
def test_the_first_envs_to_be_ready(open_pool, device, engine):
    options = {"max_episode_frames": 60, "engine": engine}
    envs, plain = (
        on(device, open_pool("Pong", 4, 2, batch_size=2, **options)),
        open_pool("Pong", 4, **options),
    )
    firsts = dict(enumerate(plain.reset(seed=0)[0]))
    envs.async_reset(seed=0)
    for _ in range(40):
        obs, *_, info = envs.recv()
        for stack, env in zip(obs, info["env_id"].tolist(), strict=True):
            assert_tensors_of(
                stack, firsts.pop(env) if env in firsts else plain.step([2], [env])[0][0]
            )
        envs.send(np.full(2, 2))


def test_a_step_that_is_interrupted_anywhere_is_pushed_once(device):
    with (
        envserver.make("Pong", 2, num_workers=0) as pool,
        envserver.make("Pong", 2, num_workers=0) as plain,
    ):
        envs = on(device, pool)
        envs.reset(seed=0), plain.reset(seed=0)
        for turn in range(240):
            actions, calls = np.full(2, 2 + turn // 3 % 2), itertools.count()
            if sent := turn % 2:
                envs.send(actions)

            def interrupt(frame, event, _, calls=calls, at=turn // 2):
                if event == "call" and next(calls) == at:
                    raise KeyboardInterrupt

            try:
                sys.setprofile(interrupt)
                found = envs.recv() if sent else envs.step(actions)
            except KeyboardInterrupt:
                try:
                    found = envs.recv()
                except CallOrderError:
                    found = envs.step(actions)
            finally:
                sys.setprofile(None)
            assert_tensors_of(found, plain.step(actions))
        assert next(calls) < turn // 2, "the last calls of a step were not reached"


@pytest.mark.parametrize("used", [False, True])
def test_the_stacks_on_the_device_are_a_checkpoints_after_a_load(place, device, tmp_path, used):
    config = {"num_envs": 2, "gray_scale": used, **place.options(2)}
    with (
        envpool.make_gymnasium("Pong-v5", seed=1, **config) as first,
        envpool.make_gymnasium("Pong-v5", seed=2, **config) as second,
    ):
        envs, actions = on(device, second), np.array([2, 3])
        for each in [first] * 20 + [envs] * 3 * used:
            each.step(actions)
        second.pool.load(first.pool.save(tmp_path / "envs"))
        for _ in range(3):
            assert_tensors_of(envs.step(actions), first.step(actions))


def copies_of_a_step(envs, monkeypatch):
    """The size of each, as a share of the whole stacks."""
    envs.reset()
    sizes, new = [], trees.new_staging
    with monkeypatch.context() as patch:
        for module in (trees, block):
            patch.setattr(module, "new_staging", lambda *a: sizes.append(a[0]) or new(*a))
        obs = envs.step(torch.zeros(envs.num_envs, dtype=torch.int64))[0]
    return [size / obs.numel() for size in sizes]


def test_a_frame_crosses_once_unless_a_wrapper_may_have_changed_it(open_pool, place, monkeypatch):
    def copies(envs):
        return copies_of_a_step(on("cpu", envs), monkeypatch)

    assert copies(open_pool("Pong", 2)) == [pytest.approx(0.25, abs=0.01)]
    assert sum(copies(RecordEpisodeStatistics(open_pool("Pong", 2)))) < 0.27
    with envpool.make_gymnasium("Pong-v5", gray_scale=False, **place.options(1)) as colour:
        assert sum(copies(colour)) < 0.27
    assert sum(copies(TransformObservation(open_pool("Pong", 2), np.invert))) > 1


@pytest.mark.parametrize("mode", [torch.inference_mode, lambda: torch.device("meta")])
def test_calls_may_come_in_and_out_of_pytorchs_modes(open_pool, device, mode):
    plain = open_pool("Breakout", 2, max_episode_frames=40)
    with mode():
        envs = on(device, open_pool("Breakout", 2, max_episode_frames=40))
        found = envs.reset(seed=0)
    assert_tensors_of(found, plain.reset(seed=0))
    for turn in range(24):
        ids = [1, 0] if turn % 3 else None
        with mode() if turn % 2 else nullcontext():
            found = envs.step([1, 1], ids)
        assert_tensors_of(found, plain.step([1, 1], ids))


@pytest.mark.parametrize("kind", ["mps", "xpu", "cuda"])
def test_a_copy_blocks_unless_its_source_is_pinned(kind):
    class Watcher(torch.overrides.TorchFunctionMode):
        """It stands in for a device that this machine may not have."""

        def __torch_function__(self, function, types, args=(), kwargs=None):
            kwargs = dict(kwargs or {})
            seen.update({k: kwargs.pop(k) for k in ("pin_memory", "non_blocking") if k in kwargs})
            return args[0] if function is torch.Tensor.to else function(*args, **kwargs)

    seen = {}
    with Watcher():
        (found,) = trees.upload((np.array([0.5]),), torch.device(kind))
    assert seen == dict.fromkeys(("pin_memory", "non_blocking"), kind == "cuda")
    assert (found.item(), found.dtype) == (0.5, torch.float32 if kind == "mps" else torch.float64)


def test_a_new_stream_waits_for_the_one_that_wrote_the_stacks(open_pool, monkeypatch):
    first, second = streams = [mock.Mock(), mock.Mock()]
    monkeypatch.setattr(stacks, "current_stream", lambda _: streams[0])
    monkeypatch.setattr(stacks, "keep_for", lambda _, stream: stream.keep())
    envs = on("cpu", open_pool("Pong", 2))
    envs.reset()
    for call in (lambda: envs.step([0, 0]), envs.reset):
        streams.reverse()
        call(), call()
    assert second.mock_calls == [mock.call.wait_stream(first), mock.call.keep()]
    assert first.mock_calls == [mock.call.wait_stream(second), mock.call.keep()]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_learner_may_change_streams(open_pool):
    envs, plain = on("cuda", open_pool("Pong", 8)), open_pool("Pong", 8)
    envs.reset(seed=0), plain.reset(seed=0)
    found, actions = [], np.full(8, 2)
    for turn in range(40):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**7 * (turn % 2))
            found.append(envs.step(actions))
    torch.cuda.synchronize()
    assert_tensors_of(tuple(found), tuple(plain.step(actions) for _ in found))


@pytest.mark.parametrize("wrap", [lambda _, envs: TorchVectorEnv(envs), on], ids=["shared", "kept"])
def test_other_envs_and_evaluate(open_pool, device, wrap):
    envs, plain = wrap(device, open_pool("Pendulum-v1", 2)), open_pool("Pendulum-v1", 2)
    assert_tensors_of(envs.reset(seed=0), plain.reset(seed=0))
    torques, out = torch.ones((2, 1), requires_grad=True), torch.zeros((2, 3), device=envs.device)
    assert_tensors_of(envs.step(torques), plain.step(np.ones((2, 1), np.float32)))
    assert envs.step(torques, out=out)[0] is out
    assert_tensors_of(out, plain.step(np.ones((2, 1), np.float32))[0])
    expected = envserver.evaluate(plain, lambda obs: obs[:, :1], seed=0)
    assert envserver.evaluate(envs, lambda obs: obs[:, :1], seed=0) == expected


def test_an_out_that_does_not_fit_is_refused_before_any_env_moves(open_pool, device):
    envs = on(device, pool := open_pool("Pong", 2))
    good = envs.reset(seed=0)[0]
    with torch.inference_mode():
        inferred = good.clone()
    for out, words in [
        (good[:1], "shape"),
        (good.float(), "dtype"),
        (good.numpy(force=True), "must be a tensor"),
        (good.to("meta"), "not on meta"),
        (good[:1].expand_as(good), "expanded"),
        (inferred, "inference mode"),
    ]:
        for call in (envs.step, envs.send):
            with pytest.raises(ValueError, match=words):
                call([0, 0], out=out)
    assert pool.stats()["steps"] == 0


def test_mistakes_are_named(open_pool):
    with pytest.raises(TypeError, match="wraps a vector env"):
        TorchVectorEnv(gymnasium.make("CartPole-v1"))
    with pytest.raises(ValueError, match="cannot use the device 'cuda:99'"):
        TorchVectorEnv(open_pool("Pong"), "cuda:99")
