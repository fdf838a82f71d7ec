"""A host's name may have several addresses, and its daemon listen on any one of them."""

import socket

import pytest

import envserver
from tests.daemons import Daemon

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _several_addresses(monkeypatch):
    real = socket.getaddrinfo

    def look_up(host, *rest, **options):
        hosts = ["::1", "127.0.0.1", "127.0.0.2"] if host == "several.test" else [host]
        return [entry for each in hosts for entry in real(each, *rest, **options)]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)


@pytest.mark.parametrize("host", ["::1", "127.0.0.2"])
def test_each_is_tried(host):
    with (
        Daemon("--host", host) as daemon,
        envserver.connect(f"several.test:{daemon.port}", "Pong", num_workers=1) as envs,
    ):
        assert envs.reset(seed=0)[0].any()
        assert not envs.stats()["workers"][0]["relayed"]


def test_one_that_never_answers_is_passed_over():
    with (
        Daemon("--host", "127.0.0.2") as daemon,
        socket.create_server(("127.0.0.1", daemon.port)),
        envserver.connect(f"several.test:{daemon.port}", "Pong", num_workers=1) as envs,
    ):
        assert envs.reset(seed=0)[0].any()


def test_if_all_refuse_the_error_names_the_host():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionError, match=r"Nothing is listening at tcp://several\.test"):
            envserver.connect(f"several.test:{unheard.getsockname()[1]}", "Pong")
