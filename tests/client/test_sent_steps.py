"""`send(out=)`, `info["life_lost"]`, and what a call may cost or keep."""

import gc
import sys
import weakref
from multiprocessing.shared_memory import SharedMemory

import numpy as np
import pytest

from envserver_client.errors import ArgumentError
from tests.client.runs import digest

ENVS = [("Pong", {}), ("Pong", {"engine": "ale"}), ("CartPole-v1", {})]


def array_for(envs, count):
    space = envs.single_observation_space
    return np.empty((count, *space.shape), space.dtype)


@pytest.mark.parametrize(("env_id", "options"), ENVS)
@pytest.mark.parametrize("batch_size", [None, 1])
def test_recv_returns_the_array_that_send_was_given(open_pool, env_id, options, batch_size):
    envs = open_pool(env_id, 4, shards=2, batch_size=batch_size, **options)
    envs.reset(seed=0)
    envs.send([1], [1])
    _, *first = envs.recv()
    out = array_for(envs, 3)
    with pytest.raises(ArgumentError, match="shape"):
        envs.send([1, 0], [3, 0], out=out)
    envs.send([1, 0, 1], [3, 0, 2], out=out)
    result = envs.recv()
    assert result[0] is out

    plain = open_pool(env_id, 4, **options)
    plain.reset(seed=0)
    assert digest(first) == digest(list(plain.step([1], [1])[1:]))
    assert digest(result) == digest(plain.step([1, 0, 1], [3, 0, 2]))


@pytest.mark.parametrize(("env_id", "options"), ENVS)
def test_the_pool_lets_go_of_an_array_that_it_has_returned(open_pool, env_id, options):
    envs = open_pool(env_id, 4, shards=2, **options)
    envs.reset(seed=0)
    gc.disable()
    try:
        for call in (
            lambda out: envs.step([0] * 4, out=out),
            lambda out: (envs.send([0] * 4, out=out), envs.recv()),
            lambda out: (envs.send([0] * 4), envs.recv(out=out)),
            lambda out: (envs.send([0] * 4, out=out), envs.reset()),
            lambda out: (envs.send([0] * 4, out=out), envs.close()),
        ):
            call(out := array_for(envs, 4))
            kept = weakref.ref(out)
            del out
            assert kept() is None
    finally:
        gc.enable()


def test_shared_memory_can_be_closed_after_a_step_into_it(open_pool):
    envs = open_pool("Pong", 2)
    envs.reset(seed=0)
    memory = SharedMemory(create=True, size=2 * 4 * 84 * 84)
    memory.unlink()
    assert envs.step([0, 0], out=np.frombuffer(memory.buf, np.uint8).reshape(2, 4, 84, 84))[0].any()
    memory.close()


@pytest.mark.parametrize("engine", ["native", "ale"])
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
@pytest.mark.parametrize("episodic_life", [False, True])
def test_life_lost_marks_each_step_that_leaves_fewer_lives(open_pool, engine, mode, episodic_life):
    options = {"engine": engine, "autoreset_mode": mode, "episodic_life": episodic_life}
    envs = open_pool("Breakout", 1, after_life_loss="continue", frame_skip=16, **options)
    info, lost = envs.reset(seed=0)[1], 0
    assert not info["life_lost"].any()
    for _ in range(60):
        lives, info = info["lives"], envs.step([1])[4]
        at_its_end = info.get("final_info", info)
        assert info["life_lost"] == at_its_end["life_lost"] == (at_its_end["lives"] < lives)
        lost += info["life_lost"][0]
    assert lost >= 5


def lines_run(call):
    """The lines of Python and the calls of C functions that it takes."""
    count = 0

    def note(*_):
        nonlocal count
        count += 1
        return note

    sys.settrace(note)
    sys.setprofile(note)
    try:
        call()
    finally:
        sys.settrace(None)
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("batch_size", [None, 1])
@pytest.mark.parametrize("env_id", ["Pong", "CartPole-v1"])
def test_the_work_of_a_call_does_not_grow_with_the_steps_that_wait(open_pool, env_id, batch_size):
    def work(count):
        envs = open_pool(env_id, count, shards=2, batch_size=batch_size)
        envs.reset(seed=0)
        for env in range(1, count):
            envs.send([0], [env])
        envs._pool.settle()
        sending = lines_run(lambda: envs.send([0], [0]))
        envs._pool.settle()
        envs.recv()
        return sending + lines_run(envs.recv)

    assert work(200) < 1.2 * work(4)
