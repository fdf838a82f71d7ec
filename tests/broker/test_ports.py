"""Port ranges, and what a broker leaves behind."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

import envserver
from envserver.broker.ports import Ports
from envserver_client.transport.addresses import Address
from tests.daemons import Daemon, is_gone, run, wait_until

FIRST = 21_000  # below the ports that the system hands out


def hold(port):
    return socket.create_server(("127.0.0.1", port))


@pytest.mark.slow
def test_eight_brokers_share_one_range_with_a_stranger_in_it():
    with hold(FIRST + 10), ExitStack() as stack, ThreadPoolExecutor(8) as threads:
        starting = [threads.submit(Daemon, "--port", FIRST, "--max-workers", 2) for _ in range(8)]
        daemons = [stack.enter_context(each.result()) for each in starting]
        ranges = [daemon.status()["ports"] for daemon in daemons]
        assert all(ports == list(range(ports[0], ports[0] + 3)) for ports in ranges)
        assert len({FIRST + 10, *(port for ports in ranges for port in ports)}) == 25

        def reaches_its_own_worker(daemon):
            with envserver.connect(daemon.address, "CartPole-v1") as envs:
                (worker,) = envs.stats()["workers"]
                return psutil.Process(worker["pid"]).ppid() == daemon.process.pid

        assert all(threads.map(reaches_its_own_worker, daemons))


def test_a_clash_moves_the_range_or_is_refused():
    wanted = Address("127.0.0.1", FIRST + 100)
    with hold(wanted.port + 2):
        with pytest.raises(ValueError, match=f"Port {wanted.port + 2} is in use"):
            Ports(wanted, 3, strict=True)
        ports = Ports(wanted, 3, strict=False)
        hold(wanted.port).close()
    assert ports.numbers == [wanted.port + k for k in (3, 4, 5, 6)]
    ports.close()


def test_an_exhausted_range_fails_in_one_line():
    result = run("start", "--port", 65_530)
    assert result.returncode != 0
    assert "no run of" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_workers_and_ports_go_with_a_killed_broker():
    with Daemon("--port", FIRST + 200, "--max-workers", 2) as daemon:
        with envserver.connect(daemon.address, "Pong", 2, num_workers=2):
            status = daemon.status()
            for worker in status["pools"][0]["workers"]:
                mapped = [each.path for each in psutil.Process(worker["pid"]).memory_maps()]
                assert not [path for path in mapped if path.startswith("/dev/shm")]
            daemon.kill()
            wait_until(lambda: all(is_gone(w["pid"]) for w in status["pools"][0]["workers"]))
        for port in status["ports"]:
            wait_until(lambda port=port: is_free(port))


def is_free(port):
    try:
        hold(port).close()
    except OSError:
        return False
    return True


def test_four_workers_on_one_core():
    with Daemon() as daemon:
        os.sched_setaffinity(daemon.process.pid, [min(os.sched_getaffinity(0))])
        with envserver.connect(daemon.address, "Pong", 4, num_workers=4) as envs:
            envs.reset(seed=0)
            assert envs.step([0] * 4)[4]["frame_number"].min() > 4
            workers = [psutil.Process(worker["pid"]) for worker in envs.stats()["workers"]]
            assert [len(worker.cpu_affinity()) for worker in workers] == [1] * 4
            wait_until(lambda: all(w.status() == psutil.STATUS_SLEEPING for w in workers))
