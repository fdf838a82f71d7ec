"""Running a daemon where things are not as on a developer's machine."""

import configparser
import json
import os
import re
import socket
from pathlib import Path

import psutil
import pytest

import envserver
from envserver.broker.records import writable_state_folder
from envserver.cli.settings import READERS
from envserver.transport.keyring import Keyring
from envserver_client.brokers.records import spare_folder
from envserver_client.system import variables as environment
from envserver_client.transport.keys import find_client_key
from tests.daemons import Daemon, run, wait_until

pytestmark = pytest.mark.slow


def test_with_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "home").touch()  # not even root can make a folder in a file
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home/state"))
    assert "--log-file" in run("start", "--port", 0).stderr
    with Daemon() as daemon:
        envserver.connect(daemon.address, "Pong").close()
        assert len(json.loads(run("status", "--json").stdout)["ended"]) == 1
        assert run("stop").returncode == 0
    assert not spare_folder().exists()


def test_a_spare_folder_that_others_can_write_is_not_used(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home/state"))
    spare_folder().mkdir()
    try:
        spare_folder().chmod(0o777)
        assert "writable folder in XDG_STATE_HOME" in run("serve", "--port", 0).stderr
        with Daemon("--insecure") as daemon:
            assert f"run `kill {daemon.process.pid}`" in run("stop", daemon.address).stderr
    finally:
        spare_folder().rmdir()


def test_stop_ends_a_daemon_of_the_first_release(cli, tmp_path, monkeypatch):
    """That release's records have a start time in place of a lock."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "elsewhere"))
    with Daemon() as daemon:
        daemon.status()
        process = psutil.Process(daemon.process.pid)
        wait_until(lambda: process.cmdline()[0].startswith("envserver"))
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
        record = {"address": daemon.address, "everywhere": False, "token": "0", "keys": None}
        record |= {"pid": process.pid, "born": process.create_time() - psutil.boot_time()}
        record["place"] = os.readlink("/proc/self/ns/net")
        path = writable_state_folder() / f"daemon-{socket.gethostname()}-{process.pid}.json"
        path.write_text(json.dumps(record))
        assert (cli("stop").code, daemon.process.wait(60)) == (0, 0)


def test_the_systemd_unit_outlives_a_worker_that_runs_out_of_memory():
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    unit = configparser.ConfigParser()
    unit.read_string(re.search(r"```ini\n(.*?)```", page, re.DOTALL)[1])
    assert unit["Service"]["OOMPolicy"] == "continue"


def test_a_secret_that_is_given_in_place_of_its_path_is_not_repeated(tmp_path, monkeypatch):
    Keyring(tmp_path).add_client("learner", file := tmp_path / "learner.key")
    text = file.read_text()
    secret = json.loads(text)["secret"]
    for given in (text, text.replace("\n", ""), secret, text.encode(), json.loads(text)):
        with pytest.raises(ValueError, match="path") as caught:
            envserver.connect("127.0.0.1:1", "Pong", key=given)
        assert secret not in f"{caught.value} {caught.value!r}"
    monkeypatch.setenv("ENVSERVER_KEY", text)
    failed = run("status", "127.0.0.1:1").stderr
    assert "give the file's path" in failed
    assert secret not in failed + repr(find_client_key(file))
    with pytest.raises(ValueError, match=re.escape(str(tmp_path / "missing.key"))):
        envserver.connect("127.0.0.1:1", "Pong", key=tmp_path / "missing.key")


def test_a_misspelt_variable_gets_a_warning(tmp_path, monkeypatch, caplog):
    assert {name.upper() for name in READERS} <= set(environment.NAMES)
    variables = {**os.environ, "ENVSERVER_MAX_WORKER": "3", "ENVSERVER_SERVICE_HOST": "k8s"}
    started = run("start", "--port", 0, env=variables)
    assert run("stop", started.stdout.strip()).returncode == 0
    (warning,) = re.findall("Warning.*", started.stderr)
    assert re.search("ENVSERVER_MAX_WORKER'.*Did you mean 'ENVSERVER_MAX_WORKERS'", warning)
    monkeypatch.setenv("ENVSERVER_ADRESS", "somewhere")
    envserver.make("Pong", num_workers=0).close()
    assert "Did you mean 'ENVSERVER_ADDRESS'?" in caplog.messages[0]
