"""Workers that have several threads."""

import os
import signal

import psutil
import pytest

import envserver
from benchmarks.faults import Broker
from envserver_client.brokers.capacity import Capacity, default_threads
from envserver_client.errors import LimitError
from tests.client.runs import STICKY, digest, play

pytestmark = pytest.mark.slow


def layout(envs):
    return envs.settings["num_workers"], envs.settings["num_threads"]


@pytest.mark.parametrize(
    ("cores", "threads"),
    [([1], 1), ([2], 1), ([4], 2), ([7], 1), ([16], 8), ([96], 8), ([4, 6], 2), ([4, 4], 4)],
)
def test_the_default_threads_fill_every_server_with_two_workers_or_more(cores, threads):
    assert default_threads([Capacity(None, n, 0, 4 * n, native=True) for n in cores], 99) == threads
    assert default_threads([Capacity(None, n, 0, 4 * n) for n in cores], 99) == 1


def test_workers_times_threads_fill_the_cores():
    with Broker(cores=6, max_workers=16) as broker:
        for env_id, num_envs, options, expected in [
            ("Pong", 12, {}, (2, 3)),
            ("Pong", 3, {}, (3, 1)),
            ("Pong", 12, {"num_threads": 6}, (1, 6)),
            ("Pong", 12, {"num_workers": 2}, (2, 1)),
            ("Pong", 2, {"num_workers": 1, "num_threads": 5}, (1, 2)),
            ("CartPole-v1", 6, {}, (6, 1)),
        ]:
            with envserver.connect(broker.address, env_id, num_envs, **options) as envs:
                assert layout(envs) == expected, options


def test_the_limits_count_threads():
    options = {"num_workers": 1, "num_threads": 3}
    with (
        Broker(max_workers=5) as broker,
        envserver.connect(broker.address, "Pong", 3, **options),
    ):
        with pytest.raises(LimitError, match="room for 0 more workers of 3 threads"):
            envserver.connect(broker.address, "Pong", 3, **options, timeout=2)
        envserver.connect(broker.address, "Pong", 2, num_workers=2).close()


def test_a_replacement_has_the_threads_too_and_replays_exactly(connect):
    envs = connect("Breakout", 7, num_workers=2, num_threads=3, profile="sb3", **STICKY)
    calm = connect("Breakout", 7, num_workers=1, profile="sb3", **STICKY)
    for each in envs, calm:
        each.reset(seed=0)
        play(each, 60)
    os.kill(envs.stats()["workers"][0]["pid"], signal.SIGKILL)
    assert digest(play(envs, 60)) == digest(play(calm, 60))
    ours, plain = (psutil.Process(each.stats()["workers"][0]["pid"]) for each in (envs, calm))
    assert ours.num_threads() == plain.num_threads() + 3
    assert envs.stats()["recoveries"] == 1
