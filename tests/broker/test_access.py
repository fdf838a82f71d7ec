"""Whom a daemon admits, and what it tells them. Another user is one with another state folder."""

import json
import os
import stat
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
import zmq

import envserver
from benchmarks.faults import low_port
from envserver.transport.keyring import Keyring
from envserver_client.brokers import calls
from envserver_client.brokers.records import running_daemons
from envserver_client.errors import AccessError, EnvServerError
from tests.daemons import Daemon, command, is_gone, run, wait_until
from tests.protocol.raw import Peer, Shard, actions, document, opening

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="namespaces need root")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state/envserver"


@contextmanager
def as_another_user():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", f"{os.environ['XDG_STATE_HOME']}/another user")
        yield


def test_another_user_gets_nothing_from_the_broker_its_relay_or_a_worker(daemon, connect):
    envs = connect("Pong")
    envs.reset()
    before, port = envs.snapshot(), envs.stats()["workers"][0]["port"]
    with as_another_user(), Peer(daemon.port) as broker, Peer(port) as worker:
        with pytest.raises(AccessError, match=r"only the user who started it.*--keys.*--insecure"):
            envserver.connect(daemon.address, "Pong")
        content = document(opening(1, {"worker": "w" * 16}))
        for op in ("hello", "open", "renew", "check", "close", "status", "ended", "charts", "stop"):
            for guess in ({}, {"secret": ""}, {"secret": None}, {"secret": "0" * 32}):
                assert broker.ask(op, content, pool="p" * 32, **guess).error == "access"
        for peer in (broker, worker):
            assert peer.ask("step", b"", actions(0), worker="0" * 32).error == "worker"
            assert peer.ask("peek", document({"tiles": [0]}), token="").error == "access"
    assert envs.snapshot() == before


CLIENT_ALONE = """
import sys
sys.modules["envserver"] = sys.modules["psutil"] = None
import envserver_client
with envserver_client.connect(sys.argv[1], "Pong") as envs:
    envs.reset()
"""


def test_the_owner_needs_only_the_client_and_any_name_of_the_address(daemon):
    subprocess.run([sys.executable, "-c", CLIENT_ALONE, f"localhost:{daemon.port}"], check=True)


def test_the_record_is_private_and_comes_back_if_it_is_deleted(home):
    with Daemon() as daemon:
        (record,) = running_daemons()
        record.path.unlink()
        assert wait_until(running_daemons) == [record]
        assert stat.S_IMODE(record.path.stat().st_mode) == 0o600
        assert record.secret not in str(daemon.status())


def test_a_learner_outlives_a_restart_and_tells_nothing_to_whoever_takes_the_port(home):
    flags = "--max-workers", 1, "--lease", 1.5
    with (
        Daemon("--port", low_port(), *flags) as first,
        envserver.connect(first.address, "Pong", timeout=30) as envs,
    ):
        frames = envs.reset(seed=0)[1]["frame_number"]
        (record,), worker = running_daemons(), envs.stats()["workers"][0]["pid"]
        first.kill()
        wait_until(lambda: is_gone(worker))
        with zmq.Context() as context, context.socket(zmq.ROUTER) as squatter:
            squatter.linger = 0
            squatter.bind(first.address)
            envs.send([0])
            with pytest.raises(EnvServerError, match="did not answer"):
                envserver.connect(first.address, "Pong", timeout=1)  # beside the stale record
            heard = b""
            while squatter.poll(0):
                heard += squatter.recv()
        assert b"hello" in heard
        assert b"renew" not in heard
        assert record.secret.encode() not in heard
        with Daemon("--port", first.port, "--strict-port", *flags) as second:
            assert envs.recv()[4]["frame_number"] == frames + 4
            time.sleep(2)  # longer than the lease
            assert len(second.status()["pools"]) == 1
            assert running_daemons()[0].secret != record.secret
            assert not record.path.exists()


def test_a_shared_machine_admits_others_by_their_keys(home, tmp_path):
    folder = tmp_path / "keys"
    key = run("keygen", "ada", "--keys", folder, cwd=tmp_path).stdout.strip()
    with Daemon("--keys", folder) as daemon, as_another_user():
        envserver.connect(daemon.address, "Pong", key=key).close()


def test_only_the_operator_and_its_own_client_see_a_runs_error(home, tmp_path):
    keyring = Keyring(tmp_path / "keys")
    for name in ("own", "other"):
        keyring.add_client(name, tmp_path / name)
    own, other = (json.loads((tmp_path / name).read_text()) for name in ("own", "other"))
    (log := tmp_path / "log").touch()
    log.chmod(0o644)

    def shown(key):
        with Peer(daemon.port, key, client=own["public"]) as broker:
            status = broker.ask("status", history=True).content
            charts = broker.ask("charts", run=status["ended"][0]["run"]).content
            return str([status, broker.ask("ended").content, charts])

    for first in (True, False):
        with Daemon("--keys", keyring.folder, "--log-file", log) as daemon:
            if first:
                with Peer(daemon.port, own) as broker, Shard(broker, 1, key=own) as old:
                    Shard(broker, 1, old.pool, generation=1, key=own).socket.close()
                    with Peer(daemon.port, other) as stranger:
                        assert stranger.ask("status").content["pools"][0]["events"] == []
                    broker.ask("close", pool=old.pool, error="OSError: hunter2")
            for words in ("hunter2", "was replaced"):
                seen = words in str(daemon.status()), words in shown(own), words in shown(other)
                assert seen == (True, True, False)
    assert stat.S_IMODE(log.stat().st_mode) == 0o600


def test_an_insecure_daemon_admits_anyone_and_keeps_their_errors_apart(home, monkeypatch):
    with Daemon("--insecure") as daemon, as_another_user():
        with pytest.raises(ValueError, match="hunter2"), envserver.connect(daemon.address, "Pong"):
            raise ValueError("hunter2")
        assert daemon.status()["ended"][0]["error"] == "ValueError: hunter2"
        monkeypatch.setattr(calls, "_THIS_PROGRAM", "another program")
        (ended,) = daemon.status()["ended"]
        assert (ended["reason"], ended["error"]) == ("failed", None)


@pytest.mark.heavy
@needs_root
def test_containers_that_share_a_home_and_a_host_name(home):
    container = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"
    with Daemon() as daemon, envserver.connect(daemon.address, "Pong", name="open"):
        learner = sys.executable, "-c", CLIENT_ALONE, daemon.address
        subprocess.run([*container, *learner], check=True)
        serve = [*container, *command("serve", "--port", 0)]
        with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as neighbour:
            try:
                address = neighbour.stdout.readline().strip()
                assert json.loads(run("status", address, "--json").stdout)["ended"] == []
                assert len(running_daemons()) == 2
                assert run("stop", address).returncode == 0
            finally:
                neighbour.kill()
        assert (len(daemon.status()["ended"]), len(daemon.status()["pools"])) == (1, 1)
