"""What is particular to a pool in the learner's process. The API's own tests run on it too."""

import gc
import json
import signal
import subprocess
import sys
import threading
import time
import weakref

import gymnasium
import numpy as np
import psutil
import pytest

import envserver
from envserver import EnvServerError
from envserver.atari.profiles import PROFILES
from envserver_client.system.machine import usable_cores
from tests.client.runs import ENGINES, STICKY, digest, go_on, interrupted, play, script
from tests.daemons import run, wait_until


def make(env_id="Seaquest", num_envs=4, **options):
    return envserver.make(env_id, num_envs, **{"num_workers": 0, "num_threads": 2, **options})


def program(source):
    command = [sys.executable, "-c", "import envserver, os, sys\n" + source]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes)


def test_it_starts_no_process_and_has_a_thread_for_each_core():
    children = set(psutil.Process().children())
    with envserver.make("Pong", 64, num_workers=0) as envs, make(num_envs=1) as single:
        assert set(psutil.Process().children()) <= children
        assert (envs.settings["num_workers"], envs.stats()["workers"]) == (0, [])
        assert envs.settings["num_threads"] == min(64, usable_cores())
        assert single.settings["num_threads"] == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_threads": 0}, "num_threads must be at least 1"),
        ({"num_workers": 2, "engine": "ale"}, "threads only for Atari games on the native"),
        ({"num_workers": -1}, "num_workers must be at least 0"),
        ({"mode": 99}, "no mode 99"),
        ({"num_envs": 65_536, "frame_stack": 64, "screen_size": 1024}, "would need about"),
    ],
)
def test_what_means_nothing_here_is_refused_and_leaves_no_thread(options, words):
    before = threading.active_count()
    with pytest.raises(ValueError, match=words) as caught:
        make(**options)
    assert isinstance(caught.value, EnvServerError)
    assert threading.active_count() <= before


def test_it_takes_no_address_and_ignores_the_one_in_the_environment(monkeypatch):
    monkeypatch.setenv("ENVSERVER_ADDRESS", "127.0.0.1:1")
    with pytest.raises(ValueError, match="takes no address"):
        envserver.connect(None, "Pong", num_workers=0)
    with gymnasium.make_vec("envserver/Pong-v5", 2, num_workers=0) as envs:
        assert envs.reset(seed=0)[0].shape == (2, 4, 84, 84)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_checkpoint_moves_to_a_daemon_and_back(connect, tmp_path, engine):
    options = {"engine": engine, **STICKY}
    served = connect("Seaquest", 4, **options)
    with make(**options) as envs:
        envs.reset()
        for source, target in ((envs, served), (served, envs)):
            play(source, 20)
            target.load(source.save(tmp_path / "run.envs"))
            assert play(target, 20) == play(source, 20)


def test_the_bench_command():
    done = run("bench", "--num-workers", 0, "--num-envs", 4, "--seconds", 0.2, "--json")
    result = json.loads(done.stdout)
    assert (result["num_workers"], result["bytes_per_step"]) == (0, 0)
    assert result["steps"] > 0


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("mode", ["next_step", "same_step"])
def test_steps_and_resets_finish_while_the_learner_holds_the_gil(profile, mode):
    options = {"profile": profile, "autoreset_mode": mode, "episodic_life": True}
    options |= {"info_rgb": True, "info_ram": True, "frame_skip": 30, "max_episode_frames": 2000}

    def finish_without_letting_go():
        deadline = time.monotonic() + 20
        while envs._pool._core.is_busy():
            assert time.monotonic() < deadline
        return envs.recv()

    interval, lives_lost, games = sys.getswitchinterval(), 0, 0
    with envserver.make("Breakout", 4, num_workers=0, num_threads=2, **options) as envs:
        envs.reset(seed=0)
        sys.setswitchinterval(100)
        try:
            envs.async_reset(seed=1)
            finish_without_letting_go()
            for _ in range(50):
                envs.send([1] * 4)
                info = finish_without_letting_go()[4]
                lives_lost += info["life_lost"].sum()
                games += "game_score" in info.get("final_info", info)
        finally:
            sys.setswitchinterval(interval)
    assert lives_lost > 4
    assert games


@pytest.mark.parametrize("env_id", ["Seaquest", "CartPole-v1"])
def test_the_threads_of_a_pool_at_rest_sleep(env_id):
    before = set(threading.enumerate())
    with make(env_id) as envs:
        envs.reset(seed=0)
        play(envs, 200)
        threads = [psutil.Process(each.native_id) for each in set(threading.enumerate()) - before]

        def are_still():
            switches = [thread.num_ctx_switches() for thread in threads]
            time.sleep(0.3)
            asleep = all(thread.status() == psutil.STATUS_SLEEPING for thread in threads)
            return asleep and switches == [thread.num_ctx_switches() for thread in threads]

        assert len(threads) == 2
        wait_until(are_still)


@pytest.mark.parametrize("call", ["step", "send"])
@pytest.mark.parametrize(
    ("env_id", "options"),
    [
        ("Seaquest", {"max_episode_frames": 60, "autoreset_mode": "same_step"}),
        ("CartPole-v1", {}),
    ],
)
def test_an_interrupt_anywhere_in_a_step_loses_and_doubles_nothing(env_id, options, call):
    def step(actions):
        return envs.step(actions) if call == "step" else envs.send(actions) or envs.recv()

    with make(env_id, **options) as envs, make(env_id, **options) as calm:
        for pool in (envs, calm):
            pool.reset(seed=0)
        interrupts = 0
        for turn, actions in enumerate(script(envs, 600)):
            result = interrupted(lambda actions=actions: step(actions), turn % 150)
            interrupts += result is None
            assert digest(result or go_on(envs, actions)) == digest(calm.step(actions)), turn
        assert interrupts > 20


def test_a_real_ctrl_c_ends_a_long_step_and_the_result_is_still_there():
    learner = program(
        "envs = envserver.make('Pong', 400, num_workers=0, num_threads=1, frame_skip=500)\n"
        "before = envs.reset(seed=0)[1]['frame_number']\n"
        "try:\n"
        "    print(flush=True); envs.step([0] * 400)\n"
        "except KeyboardInterrupt:\n"
        "    print(envs._pool._core.is_busy())\n"
        "    print(set((envs.recv()[4]['frame_number'] - before).tolist()))"
    )
    with learner:
        learner.stdout.readline()
        process = psutil.Process(learner.pid)
        started = process.cpu_times().user
        wait_until(lambda: process.cpu_times().user > started + 0.05)
        learner.send_signal(signal.SIGINT)
        assert learner.communicate(timeout=120) == ("True\n{500}\n", "")


@pytest.mark.parametrize("env_id", ["Pong", "CartPole-v1"])
def test_a_program_exits_with_an_open_pool_and_so_does_its_fork(env_id):
    learner = program(
        f"envs = envserver.make({env_id!r}, 8, num_workers=0, num_threads=2); envs.reset()\n"
        "envs.send([0] * 8)\n"
        "if not (child := os.fork()):\n"
        "    own = envserver.make('Pong', 2, num_workers=0); own.reset(); own.step([0, 0])\n"
        "    del envs; sys.exit(3)\n"
        "print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))\n"
        "envs.recv(); envs.send([0] * 8); sys.exit(7)"
    )
    with learner:
        assert learner.communicate(timeout=120)[0] == "3\n"
    assert learner.returncode == 7


def test_nothing_of_the_process_changes():
    learner = program(
        "import cv2, signal\n"
        "cv2.setNumThreads(3)\n"
        "def state():\n"
        "    handlers = [signal.getsignal(number) for number in range(1, 32)]\n"
        "    scheduling = os.sched_getaffinity(0), os.sched_getscheduler(0)\n"
        "    return cv2.getNumThreads(), scheduling, handlers, dict(os.environ)\n"
        "before = state()\n"
        "for kind in ('grayscale', 'rgb'):\n"
        "    envs = envserver.make('Pong', 8, num_workers=0, obs_type=kind)\n"
        "    envs.reset(); envs.step([0] * 8); envs.render()\n"
        "print(state() == before)"
    )
    with learner:
        assert learner.communicate(timeout=120) == ("True\n", "")


def test_a_slow_env_times_out_and_its_result_still_comes():
    release, seen = threading.Event(), []

    class Slow(gymnasium.Wrapper):
        def step(self, action):
            release.wait()
            seen.append(action.copy())
            return super().step(action)

        def close(self):
            seen.append("closed")

    with make(lambda: Slow(gymnasium.make("Pendulum-v1")), 1, timeout=2) as envs:
        envs.reset(seed=0)
        actions = np.ones((1, 1), np.float32)
        with pytest.raises(TimeoutError, match="envs 0 to 0 is still working"):
            envs.step(actions)
        actions[:] = 0
        release.set()
        assert envs.recv()[0].shape == (1, 3)
    assert seen == [1, "closed"]


def test_an_engine_that_raises_is_an_error_and_not_the_end_of_the_learner():
    with pytest.raises(EnvServerError, match="repeat_action_probability"):
        make("DoubleDunk", 1, repeat_action_probability=1.0, engine="ale")


@pytest.mark.parametrize(
    ("env_id", "options"), [("Pong", {}), ("Pong", {"engine": "ale"}), ("CartPole-v1", {})]
)
def test_a_dropped_pool_is_freed_without_the_cycle_collector(env_id, options):
    """The collector does not see the engine's megabytes, so it would run too seldom."""
    gc.disable()
    try:
        with envserver.make(env_id, 2, num_workers=0, **options) as envs:
            envs.reset(seed=0)
            envs.step([0, 0])
            pool = vars(envs._pool)
            batches = [each.batch for each in pool.get("_shards", ())] or [pool["_envs"]]
            batches = list(map(weakref.ref, batches))
        del envs
        assert [batch() for batch in batches] == [None] * len(batches) != []
    finally:
        gc.enable()
