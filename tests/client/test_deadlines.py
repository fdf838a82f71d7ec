"""A deadline covers the whole call, leaves out time spent suspended, and gives usable advice."""

import subprocess
import sys
import time
from dataclasses import replace

import gymnasium
import psutil
import pytest

import envserver
from benchmarks.faults import Broker, pause
from envserver_client.errors import DeadlineError
from tests.daemons import is_gone, wait_until

pytestmark = pytest.mark.slow

LEARNER = """
import dataclasses, os, pathlib, sys, time, gymnasium, envserver

class Gated(gymnasium.Wrapper):
    def step(self, action):
        (folder / "stepping").touch()
        while not (folder / "open").exists():
            time.sleep(0.01)
        return super().step(action)

folder = pathlib.Path(sys.argv[1])
factory = lambda: Gated(gymnasium.make("CartPole-v1"))
with envserver.make(factory, num_workers=int(sys.argv[2])) as envs:
    envs.reset(seed=0)
    envs._pool.options = dataclasses.replace(envs._pool.options, timeout=2)
    envs.step([0])
    print(envs.stats()["steps"], envs.stats()["recoveries"])
"""


@pytest.mark.parametrize(("workers", "server_too"), [(0, False), (1, False), (1, True)])
def test_a_learner_that_is_suspended_in_mid_step(tmp_path, workers, server_too):
    command = sys.executable, "-c", LEARNER, tmp_path, str(workers)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as learner:
        try:
            wait_until((tmp_path / "stepping").exists, 60)
            server = psutil.Process(learner.pid).children(recursive=True) if server_too else []
            pause([learner.pid, *(each.pid for each in server)], 2.5)
            time.sleep(0.3)
        finally:
            (tmp_path / "open").touch()
        assert learner.communicate()[0] == "1 0\n"


def test_a_broker_that_is_suspended_for_longer_than_the_lease():
    with Broker(lease=1.5) as broker, envserver.connect(broker.address, "Pong") as envs:
        envs.reset(seed=0)
        (worker,) = envs.stats()["workers"]
        pause([broker.process.pid], 2.5)
        time.sleep(0.5)
        envs.step([0])
        assert (envs.stats()["workers"], envs.stats()["recoveries"]) == ([worker], 0)
        envs._pool._placement._lease.close()  # a lease that is not renewed still ends
        wait_until(lambda: is_gone(worker["pid"]))


def gated(folder):
    """An env whose nth reset or step waits for a file of that number."""

    class Gated(gymnasium.Wrapper):
        calls = 0

        def _wait(self):
            self.calls += 1
            while not (folder / str(self.calls)).exists():
                time.sleep(0.01)

        def reset(self, **keywords):
            self._wait()
            return super().reset(**keywords)

        def step(self, action):
            self._wait()
            return super().step(action)

        def slow(self):
            self._wait()
            return self.calls

    return lambda: Gated(gymnasium.make("CartPole-v1"))


@pytest.fixture
def impatient(open_pool, tmp_path):
    envs = open_pool(gated(tmp_path))
    envs._pool.options = replace(envs._pool.options, timeout=1.0)
    yield envs
    for call in range(10):
        (tmp_path / str(call)).touch()


@pytest.mark.parametrize("follows_advice", [True, False])
def test_a_reset_that_times_out_can_be_received(impatient, tmp_path, follows_advice):
    with pytest.raises(DeadlineError, match=r"call recv\(\)"):
        impatient.reset(seed=3)
    for call in "12":
        (tmp_path / call).touch()
    peer = gymnasium.make("CartPole-v1")
    first = peer.reset(seed=3)[0]
    if follows_advice:
        assert (impatient.recv()[0] == first).all()
    assert (impatient.step([1])[0] == peer.step(1)[0]).all()


def test_other_calls_do_not_advise_recv(impatient, tmp_path):
    with pytest.raises(DeadlineError, match="Make the same call again") as caught:
        impatient.call("slow")
    assert "recv" not in str(caught.value)
    with pytest.raises(DeadlineError, match="this one has done nothing"):
        impatient.reset()
    for call in "12":
        (tmp_path / call).touch()
    assert impatient.call("slow") == (2,)


def test_the_waits_of_one_call_share_its_deadline(impatient, tmp_path, monkeypatch):
    """The clock is the test's own, so nothing here depends on how long anything takes."""
    (tmp_path / "1").touch()
    impatient.reset()
    impatient.send([0])
    readings = []

    def clock():
        readings.append(now := 0.9 if (tmp_path / "2").exists() else 0.0)
        if len(readings) == 2:
            (tmp_path / "2").touch()
        return now + len(readings) / 1000

    with monkeypatch.context() as patch:
        patch.setattr("envserver_client.system.clock.running_time", clock)
        with pytest.raises(DeadlineError):
            impatient.reset()
    assert len(readings) < 110
