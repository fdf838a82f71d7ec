"""The dashboard as its broker sees it: a listening socket, and a process that serves it."""

import errno
import logging
import os
import socket
import subprocess
from urllib.parse import urlencode

from envserver.broker.config import DASHBOARD_PORT, Config
from envserver_client.brokers.processes import launch
from envserver_client.errors import ArgumentError
from envserver_client.transport.addresses import Address

log = logging.getLogger(__name__)

_PORTS_TO_TRY = 100
_RESTART_SECONDS = 2.0


class DashboardProcess:
    """The broker owns the socket, so the URL works at once, and still works after a crash."""

    def __init__(
        self, config: Config, broker: Address, operator_token: str, secret: str | None
    ) -> None:
        self._socket = _listen(config)
        bound = Address(*self._socket.getsockname()[:2])
        query = urlencode({"token": config.dashboard_token})
        self.url = f"{str(bound.local()).replace('tcp', 'http', 1)}/?{query}"
        self._settings = {
            "parent": os.getpid(),
            "socket_fd": self._socket.fileno(),
            "broker": str(broker.local()),
            "keys": config.keys,
            "operator_token": operator_token,
            "secret": secret,
            "token": config.dashboard_token,
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._next_start = 0.0

    def tick(self, now: float) -> None:
        """Start the process, if it is not running."""
        if self._process is not None and (status := self._process.poll()) is not None:
            log.warning("The dashboard ended with status %d, and will be started again", status)
            self._process, self._next_start = None, now + _RESTART_SECONDS
        if self._process is None and now >= self._next_start:
            try:
                fds = [self._socket.fileno()]
                self._process = launch(
                    "envserver.monitoring.dashboard.process", self._settings, pass_fds=fds, stdout=2
                )
            except OSError as error:
                log.warning("Cannot start the dashboard: %s", error)
                self._next_start = now + _RESTART_SECONDS

    def close(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
        self._socket.close()


def _listen(config: Config) -> socket.socket:
    """Listen on the port that was asked for, or else on the first free one from the default up."""
    ports = range(DASHBOARD_PORT, DASHBOARD_PORT + _PORTS_TO_TRY) if config.port else range(1)
    host = config.dashboard_host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for port in ports if config.dashboard_port is None else [config.dashboard_port]:
        try:
            return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            if error.errno != errno.EADDRINUSE or config.strict_port:
                break
    raise ArgumentError(
        f"The dashboard cannot listen on port {port} of {host}: {reason}. "
        "Change --dashboard-port or --dashboard-host."
    )
