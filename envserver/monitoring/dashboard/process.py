"""The dashboard's process. Its broker starts it, on a socket that is already listening."""

import json
import logging
import socket
import sys
from pathlib import Path

from aiohttp import web
from setproctitle import setproctitle

from envserver.logs import log_to_stderr
from envserver.monitoring.dashboard.app import make_app
from envserver.monitoring.dashboard.source import DataSource
from envserver.system import exit_with_parent
from envserver.transport.keyring import Keyring
from envserver_client.brokers.calls import Server
from envserver_client.transport.addresses import parse_address


def main() -> None:
    config = json.load(sys.stdin)
    exit_with_parent(config["parent"])
    log_to_stderr("dashboard", logging.WARNING)
    setproctitle(f"envserver dashboard of {config['broker']}")
    key = Keyring(Path(config["keys"])).own_key() if config["keys"] else None
    server = Server(parse_address(config["broker"]), key, config["secret"])
    source = DataSource(server, config["operator_token"])
    web.run_app(
        make_app(source, config["token"]),
        sock=socket.socket(fileno=config["socket_fd"]),
        print=None,
        access_log=None,
        handle_signals=False,
    )
