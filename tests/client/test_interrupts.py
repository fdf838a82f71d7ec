"""Ctrl-C, a signal's handler or a second thread may come at any point of any call."""

import inspect
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import envserver
from envserver import EnvServerError, RemoteVectorEnv
from envserver_client import checkpoint
from tests.client.orders import Orders, drain
from tests.client.runs import STICKY, at_point, ctrl_c, digest, interrupted, play, script
from tests.client.test_closing import writing, written
from tests.daemons import is_gone, wait_until
from tests.sampling import sampled

N = 4
ACTIONS = np.array([1, 0, 1, 1])
POOLS = {
    "default": ("Breakout", 2, STICKY),
    "same step": ("Breakout", 2, {"profile": "sb3", "max_episode_frames": 60, **STICKY}),
    "first ready": ("Breakout", 1, {"batch_size": 2, **STICKY}),
    "not Atari": ("CartPole-v1", 2, {}),
}


def public_calls(envs, folder):
    """By name: a call, and for a step what it amounts to if its result is not returned."""
    atari = envs.settings["engine"] != "gymnasium"
    name, value = ("clip_rewards", [True, False] * 2) if atari else ("gravity", 3.0)
    calls = {
        "reset": lambda e: e.reset(seed=5),
        "reset some": lambda e: e.reset(seed=5, env_ids=[3, 0]),
        "reset masked": lambda e: e.reset(options={"reset_mask": np.array([0, 1, 1, 1], bool)}),
        "async_reset": lambda e: e.async_reset(seed=5, env_ids=[1, 3]),
        "step": lambda e: e.step(ACTIONS, range(N) if e.batch_size < N else None),
        "step some": lambda e: e.step(ACTIONS[:2], [2, 0]),
        "send": lambda e: e.send(ACTIONS[:2], [2, 0]),
        "recv": lambda e: e.recv(),
        "call": lambda e: e.call("render_mode"),
        "get_attr": lambda e: e.get_attr("ram" if atari else "state"),
        "set_attr": lambda e: e.set_attr(name, value),
        "lives": lambda e: e.lives(),
        "stats": lambda e: sorted(e.stats()),
        "np_random_seed": lambda e: e.np_random_seed,
    }
    unreturned = {
        "step": lambda e: e.send(ACTIONS, range(N) if e.batch_size < N else None),
        "step some": lambda e: e.send(ACTIONS[:2], [2, 0]),
        "recv": lambda e: None,
    }
    if atari:
        envs.reset(seed=8)
        envs.set_attr("clip_rewards", [False, False, True, False])
        snapshot, file = envs.snapshot(), envs.save(folder / "start.envs")
        calls |= {
            "render": lambda e: e.render(),
            "snapshot": lambda e: e.snapshot()._states,
            "restore": lambda e: e.restore(snapshot, seed=3),
            "restore some": lambda e: e.restore(snapshot[0], [3, 2]),
            "save": lambda e: e.save(folder / "new.envs").read_bytes(),
            "load": lambda e: e.load(file),
        }
    return calls, unreturned


def orders_for(envs, calm, pending):
    atari = envs.settings["engine"] != "gymnasium"
    name, usual = ("clip_rewards", False) if atari else ("gravity", 9.8)

    def begin(e):
        e.set_attr(name, usual)
        e.reset(seed=1)
        e.restore(start) if atari else None
        e.send(ACTIONS[:2], [1, 3]) if pending else None

    def probe(e):
        seen = [e.lives(), drain(e.recv), e.get_attr(name), e.settings.get(name)]
        e.send(ACTIONS, range(N))
        return seen, drain(e.recv), e.snapshot()._states if atari else e.get_attr("state")

    calm.set_attr(name, usual)
    calm.reset(seed=1)
    for _ in range(6):
        calm.send(ACTIONS, range(N))
        drain(calm.recv)
    start = calm.snapshot() if atari else None
    return Orders(envs, calm, begin, probe)


@pytest.fixture(params=sampled(POOLS, 2))
def twins(request, open_pool):
    env_id, shards, options = POOLS[request.param]
    return [open_pool(env_id, N, shards, timeout=20, **options) for _ in range(2)]


def test_every_public_method_is_interrupted(open_pool, tmp_path):
    covered = {name.split()[0] for name in public_calls(open_pool("Pong", N), tmp_path)[0]}
    public = {name for name in vars(RemoteVectorEnv) if not name.startswith("_")}
    assert public - covered == {"close_extras", "xla"}  # closing is below, and xla moves no env


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_a_call_that_ctrl_c_ends_has_happened_wholly_or_not_at_all(twins, tmp_path):
    rng, (calls, unreturned) = np.random.default_rng(0), public_calls(twins[1], tmp_path)
    both_ends = set()
    for pending in (False, True):
        orders = orders_for(*twins, pending)
        for name, call in calls.items():
            count = orders.count_points(call)
            points = [0, count - 1, *rng.integers(count, size=6)]
            if orders.check_ctrl_c(call, points, unreturned.get(name)) == 2:
                both_ends.add(name)
    assert both_ends >= {"reset", "step", "send", "set_attr"}


@pytest.mark.slow
def test_a_handlers_call_comes_before_or_after_or_is_refused(twins, tmp_path):
    rng, (calls, _) = np.random.default_rng(1), public_calls(twins[1], tmp_path)
    refusals = 0
    for pending in (False, True):
        orders = orders_for(*twins, pending)
        for name, call in calls.items():
            count, inner = orders.count_points(call), rng.choice(sorted(calls.keys() - {"save"}))
            points = [0, count - 1, *rng.integers(count, size=2)]
            refusals += orders.check_handler(call, calls[inner], points)
            if "save" in calls and name != "save":
                points = rng.integers(count, size=3)
                orders.check_handler(call, calls["save"], points, may_refuse=False)
    assert refusals > 20


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"engine": "ale"}, {"relay": True}, {"recover": False}])
def test_saving_inside_a_step_works_on_every_route(connect, tmp_path, options):
    twins = [connect("Breakout", N, num_workers=2, **options, **STICKY) for _ in range(2)]
    calls, orders = public_calls(twins[1], tmp_path)[0], orders_for(*twins, pending=False)
    points = np.linspace(0, orders.count_points(calls["step"]), 5 if "engine" in options else 12)
    orders.check_handler(calls["step"], calls["save"], points.astype(int), may_refuse=False)


def test_real_signals_save_whole_checkpoints_and_change_no_step(open_pool, tmp_path):
    envs, calm = (open_pool("Breakout", 8, shards=2, **STICKY) for _ in range(2))
    saved, inside = [], Counter()

    def handler(_, frame):
        callers = [each.function for each in inspect.getouterframes(frame, 0)]
        inside["one_call" in callers] += 1
        saved.append(checkpoint.load(envs.save(tmp_path / "run.envs"))[1].snapshot)
        signal.setitimer(signal.ITIMER_PROF, 0.001)

    for pool in (envs, calm):
        pool.reset(seed=0)
    results, usual = [], signal.signal(signal.SIGPROF, handler)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.001)
        for actions in (rows := script(envs, 20_000)):
            results.append(envs.step(actions[::-1], range(8)[::-1]))
            if inside[True] >= 25:
                break
    finally:
        signal.signal(signal.SIGPROF, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, usual)
    legal = {calm.snapshot()}
    for result, actions in zip(results, rows, strict=False):
        assert digest(result) == digest(calm.step(actions[::-1], range(8)[::-1]))
        legal.add(calm.snapshot())
    assert inside[True] >= 25
    assert set(saved) <= legal


def test_saving_inside_a_step_whose_worker_is_dead_is_refused_with_advice(connect, tmp_path):
    envs, calm = connect("Pong", 2), connect("Pong", 2)
    for pool in (envs, calm):
        pool.reset(seed=0)
    psutil.Process(envs.stats()["workers"][0]["pid"]).kill()

    def handler():
        with pytest.raises(EnvServerError, match=r"killed by SIGKILL.*set a flag"):
            envs.save(tmp_path / "run.envs")

    assert digest(at_point(lambda: envs.step([1, 2]), 30, handler)[0]) == digest(calm.step([1, 2]))


def test_closing_at_any_point_of_a_step_closes_every_env(place, tmp_path):
    for point in (0, 9, 40, 70, 100):
        (folder := tmp_path / str(point)).mkdir()
        envs = place.open(writing(folder, 2))
        envs.reset(seed=0)
        try:
            steps = at_point(lambda envs=envs: envs.step([0, 0]) and {"1"}, point, envs.close)[0]
        except EnvServerError:
            steps = {"0", "1"}
        assert written(folder) in [dict.fromkeys((0, 1), each) for each in steps], point


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("handler", ["ctrl-c", "close"])
def test_a_close_that_is_interrupted_is_finished_by_the_next(place, tmp_path, handler):
    for point in np.random.default_rng(2).integers(150, size=4).tolist():
        (folder := tmp_path / str(point)).mkdir()
        envs = place.open(writing(folder, 2))
        pids = [worker["pid"] for worker in envs.stats()["workers"]]
        if handler == "close":
            at_point(envs.close, point, envs.close)
        else:
            interrupted(envs.close, point)
        envs.close()
        assert written(folder) == {0: "0", 1: "0"}, point
        wait_until(lambda pids=pids: all(map(is_gone, pids)))


def test_a_second_threads_call_is_refused_and_changes_nothing(open_pool):
    envs, calm = (open_pool("Breakout", 8, shards=2, timeout=20, **STICKY) for _ in range(2))
    for pool in (envs, calm):
        pool.reset(seed=0)
    results, errors, actions = [], [], np.ones(8, np.int64)

    def step_until_refused():
        while len(errors) < 200 or len(results) < 200:
            try:
                results.append(digest(envs.step(actions)))
            except Exception as error:
                errors.append(error)

    threads = [threading.Thread(target=step_until_refused) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(
        isinstance(each, EnvServerError) and "Another thread" in str(each) for each in errors
    )
    assert sorted(results) == sorted(digest(calm.step(actions)) for _ in results)
    assert (envs.stats()["steps"], play(envs, 3)) == (8 * len(results), play(calm, 3))


def test_an_interrupt_in_the_next_calls_cleanup_is_made_good_too(open_pool):
    envs, calm = (open_pool("Breakout", N, shards=2, **STICKY) for _ in range(2))
    for pool in (envs, calm):
        pool.reset(seed=0)
    points = at_point(lambda: calm.step(ACTIONS), -1, ctrl_c)[1]
    envs.step(ACTIONS)
    for point in range(20):
        result = interrupted(lambda: envs.step(ACTIONS), points // 2)
        result = result or interrupted(envs.recv, point) or drain(envs.recv) or envs.step(ACTIONS)
        assert digest(result) == digest(calm.step(ACTIONS)), point


@pytest.mark.slow
@pytest.mark.parametrize(("workers", "everyone"), [(0, False), (2, False), (2, True)])
def test_the_documented_way_to_save_on_a_signal(tmp_path, workers, everyone):
    """A scheduler may signal every process of the job, and so end the private server."""
    page = (Path(__file__).parents[2] / "docs/checkpoints.md").read_text()
    example = re.search(r"## Saving on a signal.*?```python\n(.*?)```", page, re.DOTALL)[1]
    prelude = (
        "import numpy as np\n"
        "def policy(obs):\n"
        "    print(flush=True)\n"
        "    return obs.sum(axis=(1, 2, 3)).astype(np.int64) % 6\n"
    )
    example = example.replace("num_workers=0", f"num_workers={workers}")
    for _ in range(2):
        command = sys.executable, "-c", prelude + example
        with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as learner:
            learner.stdout.read(20)
            process = psutil.Process(learner.pid)
            for each in [*(process.children(recursive=True) if everyone else ()), process]:
                each.terminate()
            learner.stdout.read()
            assert learner.wait() == 0
    with envserver.make("Pong", 8, num_workers=0) as calm:
        obs, _ = calm.reset(seed=0)
        _, saved = checkpoint.load(tmp_path / "run/envs")
        for _ in range(saved.data["steps"]):
            obs = calm.step(obs.sum(axis=(1, 2, 3)).astype(np.int64) % 6)[0]
        assert (saved.data["steps"] >= 40, calm.snapshot()) == (True, saved.snapshot)
