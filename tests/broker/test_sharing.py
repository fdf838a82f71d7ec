"""A daemon that a lab shares: owners, waiting, the operator's commands, restarts and the log."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest

import envserver
from envserver import EnvServerError, logs
from envserver.broker.operator import connect_as_operator
from envserver.transport.keyring import Keyring
from envserver_client.system.machine import user_name
from tests.daemons import Daemon, command, run, unused_port, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def _own_history(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture
def keys(tmp_path):
    for name in ("ada", "grace", "edsger"):
        Keyring(tmp_path / "keys").add_client(name, tmp_path / name)
    return tmp_path / "keys"


class Job:
    """A learner, beside a pool that nothing disturbs."""

    def __init__(self, stack, address, key, **options):
        options = {"key": key, "num_workers": 1, "name": f"{key.name}'s job", **options}
        self.envs = stack.enter_context(envserver.connect(address, "Alien", 2, **options))
        self._twin = stack.enter_context(envserver.make("Alien", 2, num_workers=0))
        assert np.array_equal(self.envs.reset(seed=1)[0], self._twin.reset(seed=1)[0])
        self.play()

    def play(self):
        for _ in range(30):
            actions = self._twin.action_space.sample()
            assert np.array_equal(self.envs.step(actions)[0], self._twin.step(actions)[0])


def owners(daemon, among="pools"):
    return sorted(each["owner"] for each in daemon.status()[among])


def test_a_labs_day(tmp_path, keys):
    log = tmp_path / "log"
    flags = "--port", unused_port(), "--max-workers", 2, "--keys", keys, "--log-file", log
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        daemon = stack.enter_context(Daemon(*flags))

        def start(name, **options):
            return Job(stack, daemon.address, tmp_path / name, **options)

        ada, grace = start("ada"), start("grace")
        with pytest.raises(ValueError, match=r"room for 0 more.*waited for its whole timeout"):
            start("edsger", timeout=2)
        with pytest.raises(ValueError, match=r"this pool needs 2\.$"):  # it could never fit
            envserver.connect(
                daemon.address, "Pong", 4, num_workers=2, num_threads=2, key=tmp_path / "ada"
            )
        waiting = threads.submit(start, "edsger")
        wait_until(lambda: owners(daemon, "waiting") == ["edsger"])
        shown = run("status", daemon.address).stdout
        assert "Waiting for room" in shown
        assert "for grace" in shown

        assert run("close", "grace's job", "--address", daemon.address).returncode == 0
        with pytest.raises(RuntimeError, match="The operator closed this pool"):
            grace.play()
        edsger = waiting.result()
        assert owners(daemon) == ["ada", "edsger"]

        daemon.kill()
        daemon = stack.enter_context(Daemon(*flags))
        with pytest.raises(ValueError, match="room for 0 more"):  # their places are kept
            start("grace", timeout=2)
        with pytest.raises(RuntimeError, match="The operator closed this pool"):
            grace.envs.recv()
        grace.envs.close()
        ada.play()
        edsger.play()

        drain = stack.enter_context(
            subprocess.Popen(
                command("stop", "--drain", daemon.address), stderr=subprocess.PIPE, text=True
            )
        )
        assert "(ada)" in drain.stderr.readline()
        ada.envs.close()
        with pytest.raises(ValueError, match="The operator is draining the daemon"):
            start("grace")
        os.kill(edsger.envs.stats()["workers"][0]["pid"], signal.SIGKILL)
        edsger.play()
        edsger.envs.close()
        assert (drain.wait(30), daemon.process.wait(30)) == (0, 0)
    text = log.read_text()
    assert "of 'edsger' (2 envs of 'Alien') waits for room" in text
    assert "of 'grace' (2 envs of 'Alien') is refused: The operator is draining" in text
    assert "of 'grace' closes after 60 steps" in text


def test_a_revoked_key_ends_its_pools_and_all_say_why(tmp_path, keys):
    Keyring(tmp_path / "others").add_client("x", tmp_path / "stranger")
    with (
        Daemon("--keys", keys, "--log-file", log := tmp_path / "log") as daemon,
        ExitStack() as stack,
    ):
        ada = Job(stack, daemon.address, tmp_path / "ada")
        assert "Did you mean 'ada'?" in run("keys", "revoke", "adda", "--keys", keys).stderr
        assert run("keys", "revoke", "ada", "--keys", keys).returncode == 0
        assert run("keys", "list", "--keys", keys).stdout.split()[::2] == ["edsger", "grace"]
        wait_until(lambda: "Its key was revoked" in log.read_text())
        with pytest.raises(PermissionError, match="revoked"):
            ada.play()
        for key, reason in [
            (tmp_path / "ada", "unknown or revoked"),
            (tmp_path / "stranger", "for another server"),
            (None, "it has no key"),
        ]:
            with pytest.raises(PermissionError):
                envserver.connect(daemon.address, "Pong", key=key)
            wait_until(lambda reason=reason: reason in log.read_text())
        other = stack.enter_context(connect_as_operator(daemon.address, tmp_path / "grace"))
        with pytest.raises(PermissionError, match="Only the user who started"):
            other.client.ask("evict", 5, run="0")


def test_a_place_is_kept_for_only_one_lease():
    flags = "--port", unused_port(), "--max-workers", 1, "--lease", 1
    learner = (
        "import envserver, os, sys; envs = envserver.connect(sys.argv[1], 'Pong'); os._exit(0)"
    )
    with Daemon(*flags[:-2]) as daemon:
        subprocess.run([sys.executable, "-c", learner, daemon.address], check=True)
    with Daemon(*flags) as daemon:
        assert daemon.status()["threads"] == 1
        envserver.connect(daemon.address, "Pong").close()


def test_a_lost_run_comes_before_those_that_ended_during_its_lease():
    learner = (
        "import envserver, os, sys; envs = envserver.connect(sys.argv[1], 'Pong'); os._exit(0)"
    )
    with Daemon("--lease", 3) as daemon:
        subprocess.run([sys.executable, "-c", learner, daemon.address], check=True)
        with suppress(EnvServerError):
            envserver.connect(daemon.address, ["Pong", "Pnog"], num_workers=1)
        wait_until(lambda: not daemon.status()["pools"])
        ended = daemon.status()["ended"]
    assert ended[0]["reason"] == "lost"
    assert ended[0]["owner"] == user_name()


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ("sys.exit('diverged')", "SystemExit: diverged"),
        ("try: sys.exit(1)\nfinally: print()", "SystemExit: 1"),
        ("try: sys.exit(3)\nexcept SystemExit: pass", None),
    ],
)
def test_sys_exit_outside_a_with_block(ending, error):
    learner = f"import envserver, sys\nenvs = envserver.connect(sys.argv[1], 'Pong')\n{ending}"
    with Daemon() as daemon:
        done = subprocess.run([sys.executable, "-c", learner, daemon.address], capture_output=True)
        (ended,) = daemon.status()["ended"]
    assert (ended["reason"], ended["error"]) == ("failed" if error else "closed", error)
    assert done.returncode == bool(error)


def test_the_log_follows_a_rotation(tmp_path):
    address = run("start", "--port", 0, "--log-file", log := tmp_path / "log").stdout.strip()
    try:
        with envserver.connect(address, "Pong", name="long") as envs:
            log.rename(tmp_path / "log.1")
            log.touch(0o644)
            os.kill(json.loads(run("status", address, "--json").stdout)["pid"], signal.SIGHUP)
            envs.reset()
    finally:
        assert run("stop", address).returncode == 0
    assert "('long') of" in log.read_text()
    assert "closes" not in (tmp_path / "log.1").read_text()
    assert log.stat().st_mode & 0o077 == 0


def test_a_peer_that_hangs_up_before_it_is_refused_is_logged_too(tmp_path, keys):
    with Daemon("--keys", keys, "--log-file", log := tmp_path / "log") as daemon:
        with envserver.connect(daemon.address, "Pong", key=tmp_path / "ada") as envs:
            envs.reset()
        assert "handshake" not in log.read_text()
        socket.create_connection(("127.0.0.1", daemon.port)).close()
        wait_until(lambda: "left during its handshake: perhaps it has no key" in log.read_text())


def test_refusals_are_logged_at_a_bounded_rate(monkeypatch):
    now, bounded = [1.0], logs._Bounded()
    monkeypatch.setattr(logs, "time", type("Clock", (), {"monotonic": lambda: now[0]}))
    records = [logging.makeLogRecord({"msg": f"No {k // 2}"}) for k in range(101)]
    assert sum(map(bounded.filter, records[:100])) == 20
    now[0] += 61
    assert bounded.filter(records[100])
    assert records[100].getMessage() == "No 50 (61 earlier refusals are left out)"
