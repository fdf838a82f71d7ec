"""A pool with only its broker's port to go through."""

import os
import signal
import socket
import threading
from contextlib import suppress

import psutil
import pytest

import envserver
from benchmarks.faults import low_port
from benchmarks.namespaces import Network
from envserver.transport.keyring import Keyring
from envserver_client.errors import AccessError, WorkerError
from tests.cluster.play import ENVS, GAME, Run
from tests.daemons import Daemon, wait_until

pytestmark = pytest.mark.slow

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")


class Tunnel:
    """Forwards one port as `ssh -L` does: it accepts first, and hangs up if the far end is shut.

    It is on another loopback address, where the workers' ports are closed.
    """

    def __init__(self, port):
        self._port = port
        self._listener = socket.create_server(("127.0.0.2", 0))
        self.address = f"tcp://127.0.0.2:{self._listener.getsockname()[1]}"
        self._ends = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    near.close()
                    continue
                self._ends += near, far
                for pair in (near, far), (far, near):
                    threading.Thread(target=self._carry, args=pair, daemon=True).start()

    @staticmethod
    def _carry(source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                sink.sendall(data)
        _hang_up(sink)

    def cut(self):
        ends, self._ends = self._ends, []
        for end in ends:
            _hang_up(end)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        _hang_up(self._listener)
        self.cut()


def _hang_up(end):
    with suppress(OSError), end:
        end.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def keys(tmp_path):
    """The server's folder, and a client's key file."""
    Keyring(tmp_path / "keys").add_client("learner", tmp_path / "learner.key")
    return tmp_path / "keys", tmp_path / "learner.key"


def test_a_tunnel_with_keys_survives_a_lost_worker_a_cut_and_a_restart(keys):
    with Daemon("--keys", keys[0], "--port", low_port()) as daemon, Tunnel(daemon.port) as tunnel:
        envs = envserver.connect(tunnel.address, GAME, ENVS, num_workers=2, key=keys[1])
        with envs:
            run = Run(envs)
            run.play()
            assert run.workers("relayed") == [True, True]
            os.kill(run.workers("pid")[0], signal.SIGKILL)
            run.play()
            assert envs.stats()["recoveries"] == 1
            tunnel.cut()
            run.play()
            daemon.kill()
            with Daemon(
                "--keys", keys[0], "--port", daemon.port, "--strict-port", "--max-workers", 2
            ):
                run.play()


def test_shards_leave_a_tunnel_whose_broker_is_gone(daemon):
    with Daemon("--insecure") as doomed, Tunnel(doomed.port) as tunnel:
        addresses = [tunnel.address, daemon.address]
        with envserver.connect(addresses, GAME, ENVS, num_workers=1) as envs:
            run = Run(envs)
            run.play()
            assert run.workers("broker") == [tunnel.address]
            doomed.kill()
            run.play()
            assert (run.workers("broker"), run.workers("relayed")) == ([daemon.address], [False])


def test_relay_true_leaves_the_workers_ports_alone(connect, daemon):
    run = Run(connect(GAME, ENVS, relay=True))
    run.play()
    peers = {each.raddr.port for each in psutil.Process().net_connections() if each.raddr}
    assert daemon.port in peers
    assert peers.isdisjoint(run.workers("port"))


def test_relay_false_says_that_the_worker_cannot_be_reached():
    with Daemon("--insecure") as daemon, Tunnel(daemon.port) as tunnel:
        with pytest.raises(WorkerError, match="relay is False"):
            envserver.connect(tunnel.address, GAME, 1, relay=False)
        wait_until(lambda: daemon.status()["workers"] == 0)


def test_the_owners_secret_goes_through_no_tunnel(daemon):
    """Another user's program may be the tunnel, on a port that the daemon had to pass over."""
    with Tunnel(daemon.port) as tunnel, pytest.raises(AccessError, match=r"SSH tunnel.*--keys"):
        envserver.connect(tunnel.address, GAME, 1)


@pytest.mark.heavy
@needs_root
@pytest.mark.parametrize("others", ["reject", "drop"])
def test_a_firewall_leaves_only_the_brokers_port_open(keys, others):
    with Network() as network:
        server, learner = network.add_host(), network.add_host(megabits=100)
        with server.entered():
            daemon = network.enter_context(Daemon("--host", server.ip, "--keys", keys[0]))
        server.allow_only(daemon.port, others)
        with (
            learner.entered(),
            envserver.connect(daemon.address, GAME, ENVS, num_workers=2, key=keys[1]) as envs,
        ):
            run = Run(envs)
            run.play()
            assert run.workers("relayed") == [True, True]
            assert envs.stats()["recoveries"] == 0
            os.kill(run.workers("pid")[1], signal.SIGKILL)
            run.play()
            assert envs.stats()["recoveries"] == 1


@pytest.mark.heavy
@needs_root
def test_a_firewall_goes_up_in_the_middle_of_a_run(keys):
    with Network() as network:
        server, learner = network.add_host(), network.add_host(delay_ms=2)
        with server.entered():
            daemon = network.enter_context(Daemon("--host", server.ip, "--keys", keys[0]))
        with (
            learner.entered(),
            envserver.connect(daemon.address, GAME, ENVS, num_workers=1, key=keys[1]) as envs,
        ):
            run = Run(envs)
            run.play()
            assert run.workers("relayed") == [False]
            server.allow_only(daemon.port, "drop")
            run.play()
            assert run.workers("relayed") == [True]
