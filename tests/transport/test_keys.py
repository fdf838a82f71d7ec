import json
import os
import secrets
import signal
import stat
import subprocess
import sys

import msgpack
import pytest
import zmq

import envserver
from envserver.broker.config import Config
from envserver.transport.keyring import Keyring
from envserver_client.errors import AccessError, ArgumentError
from tests.daemons import Daemon, run, wait_until
from tests.protocol.raw import Peer, Shard, actions, document

PROMPT = {"timeout": 2}
"""With this, a refusal that took longer would be a DeadlineError."""


@pytest.fixture(scope="module")
def keyring(tmp_path_factory):
    return Keyring(tmp_path_factory.mktemp("keys") / "server")


@pytest.fixture(scope="module")
def key(keyring):
    """The first of the three commands."""
    done = run("keygen", "--keys", keyring.folder, cwd=keyring.folder.parent, check=True)
    assert done.stdout == f"{keyring.folder.parent / 'learner.key'}\n"
    return keyring.folder.parent / "learner.key"


@pytest.fixture(scope="module")
def guarded(keyring, key):
    with Daemon("--keys", keyring.folder, "--lease", 3, stderr=subprocess.DEVNULL) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def envs(guarded, key):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ENVSERVER_KEY", str(key))
        envs = envserver.connect(guarded.address, "Pong", 1)
    with envs:
        envs.reset(seed=0)
        yield envs


@pytest.fixture
def second_key(keyring, guarded, tmp_path):
    """Admitted while the daemon runs."""
    keyring.add_client(name := secrets.token_hex(4), file := tmp_path / f"{name}.key")
    return file


def read(file):
    return json.loads(file.read_text())


def unfit_keys(key):
    public, secret = (each.decode() for each in zmq.curve_keypair())
    return {
        "needs a key": None,
        "does not admit this key": {**read(key), "public": public, "secret": secret},
        "made for another server": {**read(key), "server": public},
    }


def test_a_learner_with_a_key_steps_and_recovers(envs, guarded):
    frames = envs.step([0])[4]["frame_number"]
    os.kill(envs.stats()["workers"][0]["pid"], signal.SIGKILL)
    assert envs.step([0])[4]["frame_number"] == frames + 4
    assert guarded.status()["keys"]


def test_secrets_are_private_and_never_overwritten(keyring, key, tmp_path):
    for file in (key, keyring.server_file):
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert read(keyring.folder / "clients" / "learner.json") == {"public": read(key)["public"]}
    assert read(keyring.server_file)["secret"] not in key.read_text()
    for name, output, words in (
        ("learner", tmp_path / "new.key", "has a key already"),
        ("other", key, "never overwritten"),
        ("../other", tmp_path / "new.key", "cannot name a key"),
    ):
        with pytest.raises(ArgumentError, match=words):
            keyring.add_client(name, output)


def test_the_broker_refuses_a_missing_or_wrong_key(guarded, key, tmp_path):
    for words, content in unfit_keys(key).items():
        (file := tmp_path / "unfit.key").write_text(json.dumps(content))
        with pytest.raises(AccessError, match=words):
            envserver.connect(guarded.address, "Pong", 1, key=content and file, **PROMPT)


def test_a_key_is_never_dropped_for_a_server_without_keys(daemon, key):
    with pytest.raises(AccessError, match="runs without keys"):
        envserver.connect(daemon.address, "Pong", 1, key=key, **PROMPT)


def test_a_file_that_is_no_client_key_is_named(guarded, keyring, tmp_path):
    (tmp_path / "junk").write_bytes(b"\xff\x00")
    (tmp_path / "short").write_text(json.dumps(dict.fromkeys(("public", "secret", "server"), "a")))
    for file in (tmp_path / "absent", tmp_path / "junk", tmp_path / "short", keyring.server_file):
        with pytest.raises(ArgumentError, match=str(file)):
            envserver.connect(guarded.address, "Pong", 1, key=file)


def test_a_worker_refuses_them_too(envs, key):
    port, before = envs.stats()["workers"][0]["port"], envs.snapshot()
    failures = zmq.EVENT_HANDSHAKE_FAILED_AUTH | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    failures |= zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    for content in unfit_keys(key).values():
        with Peer(port, content, worker=envs._pool._placement.assignments[0].worker) as peer:
            peer.socket.disconnect(f"tcp://127.0.0.1:{port}")
            with peer.socket.get_monitor_socket(failures) as monitor:
                peer.socket.connect(f"tcp://127.0.0.1:{port}")
                peer.socket.send(peer.request("step", b"", actions(0), seq=10**6))
                assert monitor.poll(20_000)
                peer.socket.disable_monitor()
    assert envs.snapshot() == before


def test_one_client_cannot_touch_another_or_stop_the_daemon(envs, guarded, second_key):
    before = envs.snapshot()
    with Peer(guarded.port, read(second_key)) as broker:
        status = broker.ask("status").content
        placement = envs._pool._placement
        assert placement._token not in str(status)
        assert placement.assignments[0].worker not in str(status)
        (pool,) = status["pools"]
        with Peer(pool["workers"][0]["port"], read(second_key)) as worker:
            for peer in (worker, broker):
                for guess in ("", "0" * 32, str(pool["id"])):
                    assert peer.ask("step", b"", actions(0), worker=guess).error == "worker"
                    assert peer.ask("snapshot", b"", worker=guess).error == "worker"
        for guess in ("", str(pool["id"])):
            broker.ask("close", pool=guess)
            assert broker.ask("stop", token=guess).error == "access"
    recoveries = envs.stats()["recoveries"]
    assert (envs.snapshot(), envs.stats()["recoveries"]) == (before, recoveries)


def test_a_revoked_key_loses_its_pool_with_the_lease(guarded, keyring, second_key):
    with envserver.connect(guarded.address, "CartPole-v1", 1, key=second_key, name="x") as envs:
        envs.reset()
        (keyring.folder / "clients" / f"{second_key.stem}.json").unlink()
        wait_until(lambda: all(pool["name"] != "x" for pool in guarded.status()["pools"]))
        with pytest.raises(AccessError, match="does not admit this key"):
            envs.step([0])
    with pytest.raises(AccessError, match="does not admit this key"):
        envserver.connect(guarded.address, "Pong", 1, key=second_key, **PROMPT)


def test_any_other_interface_needs_keys_or_insecure():
    assert Config().resolved().host == "127.0.0.1"
    with pytest.raises(ArgumentError, match="envserver keygen"):
        Config(host="0.0.0.0").resolved()
    assert Config(host="0.0.0.0", insecure=True).resolved().keys is None


def test_keygen_and_a_daemon_agree_on_the_default_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    run("keygen", cwd=tmp_path, check=True)
    assert (
        Config(host="0.0.0.0").resolved().keyring.name_of(read(tmp_path / "learner.key")["public"])
    )


def test_a_private_broker_serves_only_its_owner():
    with envserver.make("CartPole-v1", 1) as envs:
        port = int(envs.stats()["workers"][0]["broker"].rpartition(":")[2])
        with Peer(port) as broker:
            for op in ("hello", "open", "status", "stop"):
                assert broker.ask(op, secret="0" * 32).error == "access"


def test_pickles_need_the_flag_and_the_same_python(guarded, daemon, key, tmp_path):
    marker = tmp_path / "unpickled"
    makes_marker = msgpack.ExtType(8, f"cos\nmkdir\n(V{marker}\ntR.".encode())
    init = document({"envs": [makes_marker], "num_envs": 1})
    python = f"{sys.version_info.major}.{sys.version_info.minor}"
    with Peer(guarded.port, read(key)) as broker, Shard(broker, 1, key=read(key)) as shard:
        shard.socket.send(shard.request("init", init, python=python))
        wait_until(lambda: broker.ask("renew", pool=shard.pool) and shard.socket.poll(100))
        assert b"--allow-pickle" in shard.socket.recv()
        for content in ({"envs": ["os:A-v0"]}, {"options": {"env_kwargs": {"a": 1}}}):
            broker.ask("renew", pool=shard.pool)
            content = {"envs": ["CartPole-v1"], "num_envs": 1, **content}
            assert shard.ask("init", document(content)).error == "access"
    with Peer(daemon.port) as broker, Shard(broker, 1) as shard:
        assert "same minor version" in shard.ask("init", init, python="3.4").text
        assert not marker.exists()
        shard.ask("init", init, python=python)
        assert marker.exists()
