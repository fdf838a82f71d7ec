"""Each way from a compiled program to a pool. The GPU's is also run on a fake driver."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import envserver
from tests.adapters.test_xla import scan, script

jax = pytest.importorskip("jax")
from envserver_client.xla import barrier, cuda, foreign  # noqa: E402

jnp = jax.numpy
pytestmark = pytest.mark.heavy
FAKE_STREAM = 0x1234_0000_5678


@pytest.fixture(scope="module")
def fake_driver(tmp_path_factory):
    library = str(tmp_path_factory.mktemp("cuda") / "libcuda.so")
    source = Path(__file__).with_name("fake_cuda.c")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    return library


def imitate_a_gpu(library, monkeypatch):
    if jax.default_backend() != "cpu":
        pytest.skip("the real one is tested")
    call = foreign.Call.__call__
    monkeypatch.setattr(foreign.Call, "__call__", lambda self, _, *a: call(self, FAKE_STREAM, *a))
    monkeypatch.setattr(cuda, "LIBRARY", library)
    monkeypatch.setattr(barrier, "orders_by_ref", lambda: True)
    return ctypes.CDLL(library)


@pytest.fixture(params=["handler", "callback", "imitated gpu", "gpu"])
def route(request, monkeypatch):
    if request.param == "gpu" and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")
    if request.param == "callback":
        monkeypatch.setattr(foreign, "IS_AVAILABLE", False)
    if request.param == "imitated gpu":
        imitate_a_gpu(request.getfixturevalue("fake_driver"), monkeypatch)
    return request.param


def make(*arguments, **options):
    return envserver.make(*arguments, num_workers=0, **options)


def test_calls_keep_their_order_though_nothing_links_them(route):
    actions = script(40, 2, 6)
    with make("Pong", 2) as envs, make("Pong", 2) as plain:
        handle, reset, step = envs.xla()

        def careless(slow):
            reset(handle, 1)
            step(handle, actions[0] + (slow @ slow).sum().astype(jnp.int32))
            jax.lax.cond(slow[0, 0] == 0, lambda: (step(handle, actions[1]), 0)[1], lambda: 0)
            return jax.lax.scan(lambda _, row: (0, step(handle, row)[1][:2]), 0, actions[2:-1])[1]

        program = jax.jit(careless)
        obs, rewards = program(jnp.zeros((500, 500)))
        step(handle, actions[-1])
        plain.reset(seed=1)
        expected = [plain.step(each) for each in actions][2:-1]
        assert envs.snapshot() == plain.snapshot()
        assert np.array_equal(obs, [each[0] for each in expected])
        assert np.array_equal(rewards, [each[1] for each in expected])
        text = program.lower(jnp.zeros((500, 500))).as_text()
        assert ("stablehlo.token" in text) != bool(envs._pool.barrier.order is not None)
        assert ("envserver_on" in text) == (route != "callback")


def test_a_bad_action_is_an_error_and_the_program_then_works_again(route):
    with make("Pong", 2) as envs:
        handle, _, step = envs.xla()
        envs.reset(seed=0)
        play, actions = jax.jit(lambda rows: jax.lax.scan(step, handle, rows)[1][0]), script(9, 2)
        with pytest.raises(RuntimeError, match="The action 6"):
            play(np.where(np.arange(9)[:, None] == 4, 6, actions)).block_until_ready()
        with pytest.raises(ValueError, match="The action 6"):
            envs.lives()
        assert play(actions)[-1].any()
        assert envs.stats()["steps"] == 2 * (4 + 9)


def test_the_drivers_errors_are_named(fake_driver, monkeypatch):
    driver = imitate_a_gpu(fake_driver, monkeypatch)
    uploads, broken = (ctypes.c_int.in_dll(driver, name) for name in ("uploads", "broken"))
    with make("Pong", 2) as envs:
        handle, reset, _ = envs.xla()
        before = uploads.value
        result = jax.block_until_ready(reset(handle))
        assert uploads.value - before == len(jax.tree_util.tree_leaves(result))
        broken.value = 1
        with pytest.raises(RuntimeError, match="cuStreamGetCtx has failed with CUDA_ERROR_INVALID"):
            jax.block_until_ready(reset(handle))
        broken.value = 0


def test_a_step_that_times_out_never_writes_to_the_programs_memory(open_pool):
    class Slow(gymnasium.Env):
        observation_space = gymnasium.spaces.Box(0, 255, (2**20,), np.uint8)
        action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            return np.zeros(2**20, np.uint8), {}

        def step(self, action):
            time.sleep(0.6)
            return np.full(2**20, 7, np.uint8), 0.0, False, False, {}

    envs = open_pool(Slow, 1)
    envs.reset()
    object.__setattr__(envs._pool.options, "timeout", 0.1)
    handle, _, step = envs.xla()
    with suppress(RuntimeError):
        step(handle, [0])
    with pytest.raises(TimeoutError):
        envs.stats()
    others = [jnp.zeros((1, 2**20), jnp.uint8) + 1 for _ in range(8)]
    object.__setattr__(envs._pool.options, "timeout", 60)
    assert (envs.recv()[0] == 7).all()
    assert all((each == 1).all() for each in others)


def test_ctrl_c_ends_a_long_program_and_reaches_its_caller():
    with make("Pong", 2) as envs:
        handle, _, step = envs.xla()
        envs.reset(seed=0)
        actions = np.zeros(2, np.int32)
        play = jax.jit(lambda n: jax.lax.fori_loop(0, n, lambda _, h: step(h, actions)[0], handle))
        play(1).block_until_ready()
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            play(20_000).block_until_ready()
        with suppress(envserver.EnvServerError):
            envs.recv()
        assert scan(step, handle, script(3, 2))[0][-1].any()


def test_a_queued_program_keeps_its_pool_alive_and_then_lets_go():
    def start():
        envs = make("Pong", 2)
        handle, _, step = envs.xla()
        envs.reset(seed=0)
        slow = jnp.zeros((900, 900))
        late = script(20, 2) + (slow @ slow)[0, 0].astype(jnp.int32)
        return envs._pool, jax.jit(lambda rows: jax.lax.scan(step, handle, rows)[1][0])(late)

    pool, obs = start()
    gc.collect()
    assert obs[-1].any()
    for _ in range(200):
        jax.clear_caches()
        gc.collect()
        if pool.closed:
            break
    assert pool.closed


def test_a_program_for_several_devices_takes_each_step_once():
    code = """
import jax, numpy as np, envserver
from jax.sharding import Mesh, NamedSharding, PartitionSpec
with envserver.make("Pong", 2, num_workers=0) as envs:
    handle, _, step = envs.xla()
    envs.reset(seed=0)
    across = NamedSharding(Mesh(jax.devices(), "envs"), PartitionSpec(None, "envs"))
    actions = jax.device_put(np.zeros((5, 2), np.int32), across)
    jax.jit(lambda rows: jax.lax.scan(step, handle, rows))(actions)
    print(envs.stats()["steps"])
"""
    variables = {**os.environ, "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    assert subprocess.check_output([sys.executable, "-c", code], env=variables) == b"10\n"
