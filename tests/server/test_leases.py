import subprocess
import sys
import time

import pytest

import envserver
from envserver_client.protocol.errors import LimitError
from tests.daemons import Daemon, is_gone, wait_until

LEASE = 2.0
LEARNER = """
import sys, envserver_client
envs = envserver_client.connect(sys.argv[1], "CartPole-v1", 1)
print(envs.stats()["workers"][0]["pid"], flush=True)
sys.stdin.read()
"""


def test_a_dead_client_gives_up_its_slots_and_a_resting_one_keeps_them():
    with (
        Daemon("--max-workers", 2, "--lease", LEASE, stderr=subprocess.DEVNULL) as daemon,
        envserver.connect(daemon.address, "CartPole-v1", 1) as resting,
    ):
        resting.reset(seed=0)
        command = [sys.executable, "-c", LEARNER, daemon.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as learner:
            worker = int(learner.stdout.readline())
            with pytest.raises(LimitError, match="room for 0 more"):
                envserver.connect(daemon.address, "CartPole-v1", 1)
            learner.kill()
        wait_until(lambda: is_gone(worker))
        envserver.connect(daemon.address, "CartPole-v1", 1).close()
        time.sleep(LEASE / 2)
        assert not resting.step([0])[3].any()
        assert resting.stats()["recoveries"] == 0
