"""Starting a broker's process: a daemon, or the private one of a pool without an address."""

import json
import os
import secrets
import subprocess
import sys
from contextlib import suppress
from typing import IO, Any

from envserver_client import limits
from envserver_client.brokers.calls import Server
from envserver_client.brokers.processes import Child, launch
from envserver_client.errors import EnvServerError
from envserver_client.transport.addresses import parse_address

_STOP_SECONDS = 1.5
NOT_ON_WINDOWS = (
    "envserver's server does not run on Windows. Run it under WSL or on another machine, and "
    "connect to it from here."
)


def launch_broker(config: dict[str, Any], stderr: IO[bytes] | None = None) -> tuple[Child, str]:
    """Start a broker, and return it with its address once it listens."""
    if sys.platform == "win32":
        raise EnvServerError(NOT_ON_WINDOWS)
    process = launch("envserver.broker.daemon", config, stdout=subprocess.PIPE, stderr=stderr)
    assert process.stdout is not None
    try:
        with process.stdout:
            report = json.loads(process.stdout.readline() or "{}")
        if "address" not in report:
            status = process.wait()
            if crash := process.take_crash():
                raise crash.error("The broker")
            raise EnvServerError(report.get("error", f"The broker exited with status {status}."))
    except BaseException:
        process.kill()
        process.wait()
        raise
    return process, report["address"]


class PrivateBroker:
    """A directory of one broker, on loopback, which ends with this process."""

    patience = 0.0

    def __init__(self) -> None:
        self._process: Child | None = None

    def servers(self) -> list[Server]:
        if self._process is None or self._process.poll() is not None:
            self.raise_if_crashed()
            secret = secrets.token_hex(16)
            config = {
                "port": 0,
                "max_workers": limits.WORKERS,
                "lease": 1e9,
                "allow_pickle": True,
                "owner": os.getpid(),
                "secret": secret,
            }
            process, address = launch_broker(config)
            self._process, self._server = process, Server(parse_address(address), None, secret)
        return [self._server]

    def raise_if_crashed(self) -> None:
        if self._process is not None:
            with suppress(subprocess.TimeoutExpired):  # it closes its port before it reports
                self._process.wait(_STOP_SECONDS)
            if crash := self._process.take_crash():
                raise crash.error("The pool's private broker")

    def close(self) -> None:
        if self._process is not None:
            self._process.terminate()
            try:
                self._process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._process = None
