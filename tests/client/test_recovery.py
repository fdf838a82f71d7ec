"""Each fault leaves the learner's bytes as they would have been, with one warning and one count."""

import os
import signal
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

import gymnasium
import numpy as np
import pytest

import envserver
from benchmarks.faults import Broker, FaultyRelay, Mishap
from envserver_client.errors import (
    CallOrderError,
    DeadlineError,
    RemoteError,
    WorkerError,
)
from envserver_client.remote import journal, recovery
from tests.client.runs import ENGINES, STICKY, digest, go_on, interrupted, play, script
from tests.daemons import is_gone, wait_until

pytestmark = pytest.mark.slow

OPTIONS = {**STICKY, "autoreset_mode": "same_step", "max_episode_frames": 100}


@pytest.fixture(scope="module")
def cues(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FAULT_CUES", str(folder := tmp_path_factory.mktemp("cues")))
        yield folder


@pytest.fixture(scope="module")
def broker(cues):
    with Broker(worker_module="tests.client.faulty_worker", allow_pickle=True) as broker:
        yield broker


@pytest.fixture(scope="module")
def relay(broker):
    with FaultyRelay(broker.ports) as relay:
        yield relay


class Twins:
    """A pool that suffers, and one that does not."""

    def __init__(self, envs, calm):
        self.envs, self.calm, self._seeds = envs, calm, count()
        self.agree(lambda pool: pool.reset(seed=0))

    def agree(self, call):
        assert digest(call(self.envs)) == digest(call(self.calm))

    def play(self, steps):
        seed = next(self._seeds)
        self.agree(lambda pool: play(pool, steps, seed))
        assert self.envs.stats()["steps"] == self.calm.stats()["steps"]


@contextmanager
def twins_at(address, daemon, **options):
    options = {**OPTIONS, **options}
    with (
        envserver.connect(address, "Seaquest", 3, num_workers=2, **options) as envs,
        envserver.connect(daemon.address, "Seaquest", 3, num_workers=1, **options) as calm,
    ):
        yield Twins(envs, calm)


@pytest.fixture(scope="module")
def twins(relay, daemon):
    with twins_at(relay.address, daemon) as twins:
        yield twins


def pid(envs, shard=-1):
    return envs.stats()["workers"][shard]["pid"]


def kill(envs, shard=-1, number=signal.SIGKILL):
    os.kill(pid(envs, shard), number)


@pytest.fixture
def fault(caplog):
    """Within it there must be exactly one recovery, whose warning has these words."""

    @contextmanager
    def fault(envs, words):
        caplog.clear()
        before = envs.stats()["recoveries"]
        yield
        (warning,) = caplog.messages
        assert words in warning
        assert envs.stats()["recoveries"] == before + 1

    return fault


@pytest.mark.parametrize("engine", ENGINES)
def test_a_killed_worker(daemon, fault, monkeypatch, engine):
    monkeypatch.setattr(journal, "STEPS", 30)
    with twins_at(daemon.address, daemon, engine=engine) as twins:
        envs = twins.envs
        for steps in (5, 40):  # before the journal's first snapshot, and after it
            twins.play(steps)
            twins.agree(lambda pool: pool.restore(pool.snapshot([0]), [2]))
            twins.agree(lambda pool: pool.set_attr("ram", pool.get_attr("ram")[1], [2]))
            with fault(envs, f"worker {pid(envs)} (env 2, on 127.0.0.1 port"):
                kill(envs)
                twins.play(3)


def test_a_worker_that_dies_in_mid_step(twins, fault, cues):
    with fault(twins.envs, "exited with status 3"):
        (cues / "crash").touch()
        twins.play(3)


def test_a_suspended_worker(twins, fault):
    victim = pid(twins.envs)
    with fault(twins.envs, "was suspended"):
        kill(twins.envs, number=signal.SIGSTOP)
        twins.play(3)
    assert is_gone(victim)


def test_a_hung_worker(twins, fault, cues, monkeypatch):
    monkeypatch.setattr(recovery, "STALLED_SECONDS", 1.0)
    with fault(twins.envs, "hung"):
        (cues / "hang").touch()
        twins.play(3)


def test_a_worker_that_spins_for_ever(twins, fault, cues, monkeypatch):
    monkeypatch.setattr(recovery, "SPIN_SECONDS", 0.5)
    with fault(twins.envs, "spinning"):
        (cues / "spin").touch()
        twins.play(3)


def test_a_long_request_that_makes_progress_is_no_spin(connect, caplog, monkeypatch):
    monkeypatch.setattr(recovery, "SPIN_SECONDS", 0.3)
    envs = connect("Pong", 100, noop_max=10_000, max_episode_frames=None)
    envs.reset(seed=0)
    assert not caplog.messages


def test_the_exception_that_ends_a_worker_arrives_at_once_and_is_not_retried(twins, cues):
    (cues / "raise").touch()
    with pytest.raises(KeyError, match=r"(?s)env 2.*KeyError\('a bug'\).*faulty_step") as caught:
        twins.envs.step([1], [2])
    assert isinstance(caught.value, WorkerError)
    assert digest(twins.envs.recv()) == digest(twins.calm.step([1], [2]))


def test_a_replay_that_makes_progress_outlasts_the_timeout(broker, daemon, cues, fault):
    with twins_at(broker.address, daemon) as twins, pytest.MonkeyPatch.context() as patch:
        twins.play(60)
        patch.setattr(twins.envs._pool, "options", replace(twins.envs._pool.options, timeout=1.5))
        with fault(twins.envs, "SIGKILL"):
            (cues / "slow").touch()
            try:
                kill(twins.envs)
                twins.play(1)
            finally:
                (cues / "slow").unlink()


@pytest.mark.parametrize("engine", ENGINES)
def test_the_journal_is_bounded_by_the_workers_time(daemon, fault, monkeypatch, engine):
    monkeypatch.setattr(journal, "SECONDS", 0.001)
    with twins_at(daemon.address, daemon, engine=engine, frame_skip=50) as twins:
        twins.play(100)
        assert all(each.journal.requests < 90 for each in twins.envs._pool._dispatcher.exchanges)
        with fault(twins.envs, "SIGKILL"):
            kill(twins.envs)
            twins.play(3)


def test_cut_connections(twins, fault, relay):
    for _ in range(2):
        with fault(twins.envs, "was cut"):
            relay.cut_all()
            twins.play(3)


@pytest.mark.parametrize(("kind", "to_server"), [("cut", True), ("cut", False), ("stall", False)])
def test_a_connection_that_fails_in_mid_message(twins, fault, relay, kind, to_server):
    with fault(twins.envs, "was cut"):
        relay.waiting.append(Mishap(kind, to_server))
        twins.play(3)


@pytest.mark.parametrize("to_server", [True, False])
@pytest.mark.parametrize("kind", ["drop", "delay", "duplicate"])
def test_a_mistreated_message_is_no_recovery(twins, relay, caplog, kind, to_server):
    relay.waiting.append(Mishap(kind, to_server, 0.3 * (kind == "delay")))
    twins.play(5)
    assert not relay.waiting
    assert not caplog.messages


def test_a_broker_that_is_away_for_a_while(twins, fault, broker):
    with fault(twins.envs, "restarted"):
        broker.kill()
        threading.Timer(2.5, broker.start).start()
        for env in range(3):  # each shard finds out in a call of its own
            twins.agree(lambda pool, env=env: pool.step([1], [env]))
        twins.play(3)
    assert not any(worker["relayed"] for worker in twins.envs.stats()["workers"])


def test_a_replay_that_strays_is_an_error(twins, cues):
    envs = twins.envs
    twins.play(1)
    (cues / "stray").touch()
    kill(envs)
    with pytest.raises(WorkerError, match=r"env 2.*did not replay to the bytes"):
        envs.step([1], [2])
    (cues / "stray").unlink()
    assert digest(envs.recv()) == digest(twins.calm.step([1], [2]))


def test_a_request_that_kills_every_worker_gives_up(twins, cues, monkeypatch):
    monkeypatch.setattr(recovery, "ATTEMPTS", 1)
    (cues / "doom").touch()
    with pytest.raises(WorkerError, match=r"env 2.*status 3.*after 1 others"):
        twins.envs.step([1], [2])
    (cues / "doom").unlink()
    assert digest(twins.envs.recv()) == digest(twins.calm.step([1], [2]))


def test_an_interrupt_anywhere_in_a_step_loses_and_doubles_nothing(twins, fault, monkeypatch):
    monkeypatch.setattr(recovery, "FIRST_PROBE", 0.02)
    monkeypatch.setattr(journal, "STEPS", 7)
    envs = twins.envs
    for place, actions in enumerate(script(envs, 2000)):
        result = interrupted(lambda actions=actions: envs.step(actions), place)
        assert digest(result or go_on(envs, actions)) == digest(twins.calm.step(actions)), place
        if result:
            break
        twins.play(1)
    assert 100 < place < 1999
    with fault(envs, "SIGKILL"):  # the journal is right too
        kill(envs)
        twins.play(3)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
def test_interrupts_all_through_a_recovery(twins, monkeypatch):
    monkeypatch.setattr("envserver_client.remote.dispatcher._SLICE_SECONDS", 0.002)
    envs = twins.envs
    kill(envs)
    envs.send([1, 2, 3])
    rng = np.random.default_rng(0)
    attempts = (interrupted(envs.recv, rng.integers(40 + tries)) for tries in range(5000))
    assert digest(next(filter(None, attempts))) == digest(twins.calm.step([1, 2, 3]))
    twins.play(3)


def test_the_journal_is_bounded(twins, monkeypatch):
    """Fresh states come only when the journal starts again."""
    monkeypatch.setattr(journal, "STEPS", 8)
    monkeypatch.setattr(journal, "REQUESTS", 12)
    envs, restarts = twins.envs, []
    exchange = envs._pool._dispatcher.exchanges[-1]
    for call in range(70):
        before = exchange.journal.states
        twins.agree(lambda pool: pool.step([0], [2])) if call < 30 else poke(envs)
        if exchange.journal.states is not before:
            restarts.append(call)
    steps, pokes = [c for c in restarts if c < 30], [c for c in restarts if c >= 30]
    assert (set(np.diff(steps)), set(np.diff(pokes))) == ({9}, {13})


def poke(envs):
    envs.set_attr("clip_rewards", False, [2])


def test_an_expired_lease(daemon, fault):
    with Broker(lease=1.0) as broker, twins_at(broker.address, daemon) as twins:
        twins.play(3)
        with pytest.MonkeyPatch.context() as patch:  # as if the learner's machine slept
            patch.setattr(twins.envs._pool._placement._lease, "_servers", frozenset())
            wait_until(lambda: not broker.ask("status")["pools"])
        with fault(twins.envs, "lease expire"):
            twins.play(3)


def test_a_private_broker_is_started_again(fault):
    with envserver.make("Pong", 1, **OPTIONS) as envs:
        envs.reset()
        play(envs, 5)
        snapshot = envs.snapshot()
        with fault(envs, "lost with its broker"):
            envs._pool._placement._directory._process.kill()
            wait_until(lambda: is_gone(pid(envs)))
            seen = play(envs, 30)
        envs.restore(snapshot)
        assert play(envs, 30) == seen


def test_without_recovery_an_error_names_worker_envs_and_cause(broker):
    with envserver.connect(broker.address, "Pong", 4, num_workers=2, recover=False) as envs:
        envs.reset(seed=0)
        named = rf"worker {pid(envs)} \(envs 2 to 3, .*\)"
        kill(envs, number=signal.SIGSTOP)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(envs._pool, "options", replace(envs._pool.options, timeout=2))
            with pytest.raises(DeadlineError, match=f"{named} is suspended"):
                envs.step([0, 0], [2, 3])
        kill(envs, number=signal.SIGCONT)
        envs.recv()
        kill(envs)
        for call in (lambda: envs.step([0] * 4), envs.recv, envs.reset):
            with pytest.raises(WorkerError, match=f"{named} was killed by SIGKILL"):
                call()
        broker.kill()
        with pytest.raises(WorkerError, match=f"{named} was lost with its broker"):
            envs.recv()
        broker.start()
        assert envs.stats()["recoveries"] == 0


@pytest.mark.parametrize(
    ("env_id", "mode"), [("CartPole-v1", "next_step"), ("FrozenLake-v1", "same_step")]
)
def test_other_envs_restart_as_flagged_truncations(connect, fault, env_id, mode):
    envs = connect(env_id, 2, num_workers=2, autoreset_mode=mode)
    envs.reset(seed=0)
    envs.set_attr("note", ["first", "second"])
    last = envs.step([0, 0])[0]
    with fault(envs, "end as truncations"):
        kill(envs)
        obs, rewards, terminated, truncated, info = envs.step([0, 0])
    if mode == "same_step":
        obs, info = info["final_obs"], info["final_info"]
    assert (truncated.tolist(), terminated[1], rewards[1]) == ([False, True], False, 0)
    assert info["worker_restarted"].tolist() == [False, True]
    assert np.array_equal(obs[1], last[1])
    assert not envs.step([0, 0])[3].any()
    assert envs.get_attr("note") == ("first", "second")


def levelled():
    class Levelled(gymnasium.Wrapper):
        level, stride = 0, 1

        def reset(self, *, seed=None, options=None):
            self.level = (options or {}).get("level", self.level)
            return super().reset(seed=seed)

        def step(self, action):
            return *super().step(action)[:4], {"level": self.level}

        def set_level(self, level):
            self.level = level

        def climb(self, cue=None):
            self.level += self.stride
            if cue and os.path.exists(cue):
                os.remove(cue)
                os._exit(3)

        def climb_and_fall(self):
            self.climb()
            raise KeyError("the rope")

        def climb_and_boast(self):
            self.climb()
            return {self.level}

        def draw_level(self):
            self.level = int(self.np_random.integers(1000))

        strides = property(fset=lambda self, count: self.set_level(count * self.stride), fget=id)

        def position(self):
            return self.unwrapped.state[0]  # there is none before a reset

        def need(self, path):
            os.stat(path)

    return lambda: Levelled(gymnasium.make("CartPole-v1"))


def levels_after_a_kill(envs):
    kill(envs)
    infos = [envs.step([0] * envs.num_envs)[4] for _ in range(3)]
    return infos[-1]["level"].tolist()


def test_other_envs_get_their_settings_again_in_order(connect, tmp_path):
    envs = connect(levelled(), 2)
    envs.call("set_level", 3)
    envs.reset(seed=0)
    envs.call("position")
    assert levels_after_a_kill(envs) == [3, 3]
    envs.reset(options={"level": 100}, env_ids=[1])
    for stride in (10, 20):
        envs.set_attr("stride", stride)
        envs.call("climb")
        envs.call("climb", env_ids=[0])
        envs.call("climb", env_ids=[0])
    with pytest.raises(KeyError):
        envs.call("climb_and_fall")
    with pytest.raises(PermissionError, match="allow_pickle"):
        envs.call("climb_and_boast")
    assert list(envs.get_attr("level")) == levels_after_a_kill(envs) == [133, 150]
    envs.set_attr("stride", 5)
    envs.set_attr("strides", 2, [0])
    envs.set_attr("stride", 20)
    assert levels_after_a_kill(envs) == [10, 150]
    (cue := tmp_path / "cue").touch()
    envs.call("climb", str(cue))
    assert (envs.get_attr("level"), envs.stats()["recoveries"]) == ((30, 170), 4)


def test_other_envs_go_on_from_the_pools_seed(connect):
    def starts(seed, faults):
        envs = connect("CartPole-v1", 2, autoreset_mode="same_step")
        seen = [envs.reset(seed=seed)[0]]
        for _ in range(faults):
            kill(envs)
            seen.append(envs.step([0, 0])[0])
        return [tuple(row) for row in np.concatenate(seen)]

    first = starts(0, 2)
    assert len({*first, *starts(2, 1)}) == 10
    assert starts(0, 2) == first


def test_what_is_done_at_every_step_does_not_fill_the_journal(connect, monkeypatch):
    monkeypatch.setattr(journal, "REQUESTS", 8)
    envs = connect(levelled(), 2)
    envs.reset(seed=0)
    for step in range(20):
        envs.set_attr("note", step)
        envs.set_attr("stride", [step % 2, 2])
        envs.reset(seed=step)
    for _ in range(20):
        envs.step([0, 0])
        envs.get_attr("level"), envs.call("get_wrapper_attr", "stride"), envs.render()
        envs.call("climb", env_ids=[0])
        envs.call("climb", env_ids=[1])
    assert levels_after_a_kill(envs) == [20, 40]


@pytest.mark.parametrize("cause", ["more calls", "random generators", "FileNotFoundError"])
def test_settings_that_cannot_be_made_again_are_an_error(connect, monkeypatch, tmp_path, cause):
    monkeypatch.setattr(journal, "REQUESTS", 8)
    envs = connect(levelled())
    envs.reset(seed=0)
    if cause == "more calls":
        for level in range(20):
            envs.call("set_level", level)
        assert not envs._pool._dispatcher.exchanges[0].changes.entries
    elif cause == "random generators":
        envs.call("draw_level")
    else:
        envs.call("need", str(tmp_path))
        tmp_path.rmdir()
    envs.step([0])
    kill(envs)
    for call in (lambda: envs.step([0]), envs.recv):
        with pytest.raises(WorkerError, match=cause):
            call()


def test_a_slow_env_is_no_fault_and_an_unsendable_observation_needs_a_reset(
    connect, caplog, monkeypatch
):
    class Awkward(gymnasium.Wrapper):
        def step(self, action):
            observation, *outcome = super().step(action)
            time.sleep(0 if action else 1.5)
            return {observation} if action else observation, *outcome

    monkeypatch.setattr(recovery, "STALLED_SECONDS", 0.2)
    envs = connect(lambda: Awkward(gymnasium.make("FrozenLake-v1")), 1)
    first = envs.reset(seed=0)[0]
    assert not envs.step([0])[3].any()
    with pytest.raises(RemoteError, match="cannot be sent"):
        envs.step([1])
    with pytest.raises(CallOrderError):
        envs.step([0])
    assert (envs.reset(seed=0)[0] == first).all()
    assert not caplog.messages
