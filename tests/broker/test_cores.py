import os
import signal

import psutil
import pytest

import envserver
from benchmarks.faults import Broker

CORES = sorted(os.sched_getaffinity(0))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not 1 < len(CORES) <= 16, reason="it starts a worker a core"),
]


def cores_of(envs):
    """For each worker, the cores that any of its threads may use."""
    workers = [psutil.Process(worker["pid"]) for worker in envs.stats()["workers"]]
    return [
        sorted({core for thread in worker.threads() for core in os.sched_getaffinity(thread.id)})
        for worker in workers
    ]


def test_atari_workers_that_take_every_core_keep_to_one_each_even_when_replaced(connect):
    envs = connect("Pong", len(CORES), num_workers=len(CORES))
    assert cores_of(envs) == [[core] for core in CORES]
    os.kill(envs.stats()["workers"][-1]["pid"], signal.SIGKILL)
    envs.reset(seed=0)
    assert cores_of(envs) == [[core] for core in CORES]


@pytest.mark.parametrize(("env_id", "count"), [("Pong", 1), ("CartPole-v1", len(CORES))])
def test_other_workers_may_use_any(connect, env_id, count):
    assert cores_of(connect(env_id, count, num_workers=count)) == [CORES] * count


def test_workers_keep_their_cores_when_their_broker_restarts():
    with (
        Broker(max_workers=16) as broker,
        envserver.connect(broker.address, "Pong", len(CORES)) as envs,
    ):
        broker.restart()
        envs.reset(seed=0)
        assert cores_of(envs) == [[core] for core in CORES]


@pytest.mark.parametrize(("daemon_pins", "client_pins"), [(False, True), (True, False)])
def test_either_side_can_turn_pinning_off(daemon_pins, client_pins):
    with (
        Broker(max_workers=16, pin_workers=daemon_pins) as broker,
        envserver.connect(broker.address, "Pong", len(CORES), pin_workers=client_pins) as envs,
    ):
        assert cores_of(envs) == [CORES] * len(CORES)
