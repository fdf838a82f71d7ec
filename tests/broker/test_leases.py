import re
import subprocess
import sys

import pytest

import envserver
from envserver.broker.leases import Leases
from envserver_client.errors import LimitError
from tests.daemons import Daemon, is_gone, wait_until


def test_a_lease_runs_out_only_after_its_whole_length():
    leases = Leases(60)
    leases.grant("a", 100)
    leases.grant("b", 130)
    assert [leases.expired(now) for now in (160, 160.1, 190.1)] == [[], ["a"], ["a", "b"]]


def test_a_renewal_starts_only_its_own_lease_again():
    leases = Leases(60)
    leases.grant("renewed", 0)
    leases.grant("silent", 0)
    for now in range(50, 1001, 50):
        assert leases.renew("renewed", now)
    assert leases.expired(1060) == ["silent"]
    assert leases.expired(1061) == ["renewed", "silent"]


def test_a_released_or_unknown_lease_cannot_be_renewed():
    leases = Leases(60)
    leases.grant("a", 0)
    leases.release("a")
    assert not leases.renew("a", 1)
    assert not leases.renew("b", 1)
    assert leases.expired(1000) == []


LEARNER = """
import sys, envserver_client
envs = envserver_client.connect(sys.argv[1], "CartPole-v1", 1)
print(envs.stats()["workers"][0]["pid"], flush=True)
sys.stdin.read()
"""


def test_a_dead_client_loses_its_workers_and_an_idle_one_keeps_them(tmp_path):
    """The idle pool is the older one, so it outlives the other only if it is being renewed."""
    log = tmp_path / "log"
    with (
        Daemon("--max-workers", 2, "--lease", 5, "--log-file", log) as daemon,
        envserver.connect(daemon.address, "CartPole-v1", 1) as idle,
    ):
        idle.reset(seed=0)
        command = [sys.executable, "-c", LEARNER, daemon.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as learner:
            worker = int(learner.stdout.readline())
            with pytest.raises(LimitError, match="room for 0 more"):
                envserver.connect(daemon.address, "CartPole-v1", 1, timeout=2)
            learner.kill()
        wait_until(lambda: re.search("Pool 2 .* lost its lease", log.read_text()), 60)
        assert is_gone(worker)
        assert [pool["id"] for pool in daemon.status()["pools"]] == [1]
        envserver.connect(daemon.address, "CartPole-v1", 1).close()
        assert not idle.step([0])[3].any()
        assert idle.stats()["recoveries"] == 0
