import json
import os
import signal
import subprocess
import sys
from importlib.util import find_spec

import pytest

import envserver
from envserver_client.errors import AccessError, ArgumentError, ConnectError
from tests.cluster.play import ENVS, GAME, Run
from tests.cluster.ray_nodes import RayCluster, processes
from tests.daemons import run, unused_port, wait_until

needs_ray = pytest.mark.skipif(find_spec("ray") is None, reason="needs the extra `ray`")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="network namespaces need root")

LEARNER_ON_RAY = """
import ray, envserver
ray.init("auto", namespace="mine")
with envserver.connect("ray", "CartPole-v1", 2) as envs:
    print(len({worker["broker"] for worker in envs.stats()["workers"]}), "brokers")
print(ray.get_runtime_context().namespace, ray.get(ray.put("works")))
print(ray.available_resources().get("CPU", 0), "CPUs free")
"""

CLIENT_ALONE = """
import sys
sys.modules["envserver"] = None
from envserver_client.brokers.ray_lookup import joined, whereabouts
with joined({address!r}):
    print(",".join(report["address"] for report in whereabouts().values()))
"""

LEFT_ON_RAY = """
import ray
ray.init("auto")
print(ray.util.list_named_actors(all_namespaces=True), ray.available_resources()["CPU"])
"""


def python(host, program):
    with host.entered():
        return subprocess.check_output([sys.executable, "-c", program], text=True, timeout=120)


def succeed(cluster, *arguments):
    done = cluster.command(*arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def hosts_of(addresses):
    return sorted(address.split("/")[-1].split(":")[0] for address in addresses)


def broker_on(node):
    return wait_until(lambda: processes(node, "envserver broker"), 120)[0]


@pytest.mark.heavy
@pytest.mark.timeout(900)
@needs_ray
@needs_root
def test_the_life_of_a_cluster(monkeypatch, tmp_path):
    """One story, since starting Ray costs more than any part of it."""
    with RayCluster(monkeypatch) as cluster:
        cluster.add_head()
        first, second = cluster.add_node(), cluster.add_node()
        learner = cluster.add_host()
        with cluster.head.entered(), pytest.raises(ConnectError, match="envserver cluster up"):
            envserver.connect("ray", GAME)

        addresses = succeed(cluster, "up", "--key-file", tmp_path / "key")
        assert hosts_of(addresses.split(",")) == [first.ip, second.ip]
        assert succeed(cluster, "up") == addresses
        assert python(cluster.head, LEARNER_ON_RAY) == "2 brokers\nmine works\n0 CPUs free\n"
        assert python(learner, CLIENT_ALONE.format(address=cluster.address)).strip() == addresses
        with learner.entered():
            with pytest.raises(AccessError, match="needs a key"):
                envserver.connect(addresses, GAME)
            envserver.connect(addresses, "CartPole-v1", key=tmp_path / "key").close()

        with learner.entered(), envserver.connect(cluster.address, GAME, ENVS, timeout=180) as envs:
            game = Run(envs)
            game.play()
            assert hosts_of(game.workers("broker")) == [first.ip, second.ip]

            third = cluster.add_node()
            first.crash()
            game.play()
            assert first.ip not in hosts_of(game.workers("broker"))

            # Ray restarts the lost broker on the new node, which joined after the pool opened.
            broker = broker_on(third)
            second.crash()
            game.play()
            assert hosts_of(game.workers("broker")) == [third.ip] * 2

            os.kill(broker, signal.SIGKILL)
            game.play()
            assert broker_on(third) != broker

            brokers = json.loads(succeed(cluster, "status", "--json"))["brokers"]
            waiting, running = sorted(brokers, key=lambda each: each["state"], reverse=True)
            assert (waiting["state"], running["state"]) == ("waiting", "running")
            assert (running["keys"], running["workers"], running["cpus"]) == (True, 2, 1)

            assert cluster.files(third)
            succeed(cluster, "down")
        wait_until(lambda: not processes(third, "envserver") + processes(third, "ray::BrokerActor"))
        assert cluster.files(third) == []
        assert ":5555 " not in third.run("ss --listening --tcp --numeric")
        assert python(cluster.head, LEFT_ON_RAY) == "[] 1.0\n"


def test_a_ray_address_without_ray_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ConnectError, match="extra `ray`"):
        envserver.connect("ray", GAME)


@needs_ray
def test_a_wrong_address_fails_before_ray_is_started():
    with pytest.raises(ConnectError, match="Cannot reach a Ray cluster"):
        envserver.connect(f"ray://127.0.0.1:{unused_port()}", GAME)
    with pytest.raises(ArgumentError, match="not a Ray address"):
        envserver.connect("ray://127.0.0.1:port", GAME)


def test_a_number_of_brokers_needs_their_size():
    done = run("cluster", "up", f"ray://127.0.0.1:{unused_port()}", "--brokers", 2)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: --brokers needs --cpus, the size of each.\n",
    )
