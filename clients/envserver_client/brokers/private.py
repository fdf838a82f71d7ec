"""A broker of one's own, for a pool that was given no address."""

import os
import secrets
import subprocess
from contextlib import suppress
from importlib.util import find_spec

from envserver_client import limits
from envserver_client.brokers.calls import Server
from envserver_client.brokers.processes import Child, launch_broker
from envserver_client.errors import ConnectError
from envserver_client.transport.addresses import parse_address

_STOP_SECONDS = 1.5


class PrivateBroker:
    """A directory of one broker, on loopback, which ends with this process."""

    patience = 0.0

    def __init__(self) -> None:
        if find_spec("envserver") is None:
            raise ConnectError(
                "Only envserver's client is installed, so it cannot start a server. "
                "Give the address of a daemon, or set ENVSERVER_ADDRESS."
            )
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
