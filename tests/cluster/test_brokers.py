"""One pool across several brokers."""

import os
import socket
from collections import Counter
from contextlib import ExitStack

import pytest

import envserver
from envserver.broker.launching import launch_broker
from envserver_client.errors import ArgumentError, ConnectError, LimitError
from tests.cluster.play import ENVS, GAME, Run
from tests.daemons import unused_port

pytestmark = pytest.mark.slow


@pytest.fixture
def start():
    """Start a broker that claims so many cores, and return its process and address."""
    with ExitStack() as cleanup:

        def start(**config):
            process, address = launch_broker({"port": 0, "owner": os.getpid(), **config})
            cleanup.enter_context(process)
            cleanup.callback(process.terminate)
            return process, address

        yield start


def test_a_pool_spans_brokers_and_outlives_one(start):
    (_, first), (doomed, second), (_, third) = start(cores=1), start(cores=2), start(cores=1)
    with envserver.connect([first, second, third], GAME, ENVS) as envs:
        run = Run(envs)
        run.play()
        assert run.workers("broker") == [first, second, second, third]
        doomed.kill()
        run.play()
        assert Counter(run.workers("broker")) == {first: 2, third: 2}
        assert envs.stats()["recoveries"] == 1


def test_a_second_pool_goes_where_there_is_room(start, monkeypatch):
    addresses = [start(cores=1, max_workers=1)[1] for _ in range(2)]
    monkeypatch.setenv("ENVSERVER_ADDRESS", ", ".join(addresses))
    with (
        envserver.connect(None, "CartPole-v1", 1) as one,
        envserver.connect(None, "CartPole-v1", 2) as other,
    ):
        placed = [worker["broker"] for envs in (one, other) for worker in envs.stats()["workers"]]
        assert placed == addresses
        with pytest.raises(LimitError, match="room for 0 more workers"):
            envserver.connect(None, "CartPole-v1", 1, timeout=2)


def test_a_pool_opens_without_a_broker_that_is_down(daemon, caplog):
    missing = f"tcp://127.0.0.1:{unused_port()}"
    with envserver.connect([missing, daemon.address], "CartPole-v1", 1) as envs:
        assert envs.stats()["workers"][0]["broker"] == daemon.address
    assert f"Nothing is listening at {missing}" in caplog.text


def test_it_is_an_error_if_no_broker_answers():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        addresses = [f"127.0.0.1:{port}" for port in (unused_port(), mute.getsockname()[1])]
        with pytest.raises(ConnectError, match="None of the 2 brokers answers"):
            envserver.connect(addresses, GAME, timeout=0.3)


@pytest.mark.parametrize(
    ("addresses", "message"),
    [([], "empty"), (["127.0.0.1", 5555], "An address is a string"), (["ray", "::1"], "alone")],
)
def test_a_bad_list_is_refused(addresses, message):
    with pytest.raises(ArgumentError, match=message):
        envserver.connect(addresses, GAME)
