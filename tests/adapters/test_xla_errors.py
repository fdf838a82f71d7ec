"""The pool's methods wait for compiled programs, and an error in one is never lost."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from envserver_client.adapters import envpool

jax = pytest.importorskip("jax")
pytestmark = pytest.mark.heavy

BAD = "The action 6 at position 0 is out of range"
GOOD = np.ones((40, 2), np.int32)
WRONG = np.where(np.arange(40)[:, None] == 20, 6, GOOD).astype(np.int32)


@jax.jit
def _slowly(actions, zeros):
    return actions + (zeros @ zeros)[0, 0].astype(actions.dtype)


def late(actions):
    """The same actions, which JAX is still computing."""
    return _slowly(actions, np.zeros((900, 900), np.float32))


def started(envs):
    """A function that takes a row of actions for each step. It is compiled by then."""
    handle, *_, step = envs.xla()
    play = jax.jit(lambda actions: jax.lax.scan(step, handle, actions)[1][0])
    envs.reset()
    jax.block_until_ready(play(late(GOOD)))
    return play


def steps(envs):
    envs.get_attr("lives")  # this waits for JAX
    return envs.stats()["steps"] // envs.num_envs - len(GOOD)


@pytest.mark.parametrize("given", [np.asarray, late])
def test_the_next_method_raises_the_error_once(open_pool, given, tmp_path, caplog):
    envs = open_pool("Pong", 2)
    play = started(envs)
    for actions in (given(WRONG), GOOD):
        with suppress(RuntimeError):  # if JAX runs the program at once
            play(actions)
    with pytest.raises(ValueError, match=BAD):
        envs.save(tmp_path / "half.envs")
    assert not list(tmp_path.iterdir())
    assert BAD in caplog.text
    assert steps(envs) == 20
    assert play(given(GOOD))[-1].any()
    assert steps(envs) == 60


def test_a_loop_that_never_calls_the_pool_is_stopped(open_pool):
    envs = open_pool("Pong", 2)
    play = started(envs)
    with suppress(RuntimeError):
        assert not play(late(WRONG))[20:].any()
    with pytest.raises(RuntimeError, match=BAD):
        play(GOOD)
    with pytest.raises(ValueError, match=BAD):
        envs.xla()
    assert play(GOOD).any()


def test_the_adapters_next_method_raises_it_too(place):
    with envpool.make_gymnasium("Pong-v5", num_envs=2, **place.options()) as envs:
        with suppress(RuntimeError):
            started(envs)(late(WRONG))
        with pytest.raises(ValueError, match=BAD):
            envs.step(GOOD[0])
        assert envs.step(GOOD[0])[4]["elapsed_step"].tolist() == [61, 61]


def test_programs_that_other_threads_have_queued_are_waited_for(open_pool):
    envs = open_pool("Pong", 2)
    play = started(envs)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(lambda: play(late(GOOD)) is None).result()  # it drops the result
        assert steps(envs) == 40
        kept = thread.submit(lambda: play(late(GOOD))).result()
    assert steps(envs) == 80  # the thread has ended
    assert kept.any()


def test_a_program_that_another_thread_is_running_is_waited_for(open_pool):
    envs, begun = open_pool("Pong", 2), threading.Event()
    play = started(envs)

    @jax.jit
    def long_play():
        jax.debug.callback(lambda _: begun.set(), play(GOOD))
        jax.lax.fori_loop(0, 9, lambda *_: play(GOOD).sum(), np.uint32(0))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(long_play)
        assert begun.wait(60)
        assert steps(envs) == 400


def test_a_programs_own_callback_may_call_the_pool(open_pool):
    from jax.experimental import io_callback

    envs, seen = open_pool("Pong", 2), []
    play = started(envs)

    @jax.jit
    def watched(actions):
        play(actions)
        io_callback(lambda: seen.append(steps(envs)), None, ordered=True)
        return play(actions)

    watched(GOOD), watched(late(GOOD))
    assert (steps(envs), seen) == (160, [40, 120])


def test_a_program_that_ends_without_another_call_fails(tmp_path):
    code = """
import atexit, sys
atexit.register(print, "the other handlers ran")
import envserver
from tests.adapters.test_xla_errors import WRONG, late, started
log = open(sys.argv[1], "w")
log.write("never closed")
started(envserver.make("Pong", 2, num_workers=0))(late(WRONG))
"""
    command = sys.executable, "-c", code, tmp_path / "log"
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "the other handlers ran\n")
    assert f"Error: {BAD}" in done.stderr
    assert (tmp_path / "log").read_text() == "never closed"
