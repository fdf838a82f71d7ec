"""A broker as a process: it handles signals, keeps its log private and reports that it is ready."""

import json
import logging
import os
import signal
import stat
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress

from envserver.broker.config import Config
from envserver.broker.loop import Broker
from envserver.logs import log_to_stderr
from envserver_client.errors import ArgumentError, EnvServerError
from envserver_client.system.files import reserve_files

log = logging.getLogger(__name__)

_FILES_OF_ITS_OWN = 24


def serve(config: Config, on_ready: Callable[[str], None]) -> None:
    """Run a broker until it is told to stop. `on_ready` is given its address."""
    log_to_stderr("broker", logging.WARNING if config.secret else logging.INFO, config.log_path)
    config = config.resolved()
    if not config.secret:
        _make_log_private()
    ports = config.max_workers if config.port else 0
    reserve_files(ports + _FILES_OF_ITS_OWN, "The server", always_raise=True)
    with ExitStack() as cleanup:
        broker = Broker(config)
        cleanup.callback(broker.close)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: setattr(broker, "stopping", True))
        if config.log_path and os.getsid(0) == os.getpid():  # then it comes from logrotate
            signal.signal(signal.SIGHUP, lambda *_: None)
        address = str(broker.address.local())
        access = "for its owner alone" if config.owner_only else "for anyone"
        access = f"with the keys in {config.keys}" if config.keys else access
        log.info(
            "Listening on %s %s, with up to %d workers", broker.address, access, config.max_workers
        )
        if url := broker.dashboard_url(with_token=False):
            log.info("The dashboard is at %s; `envserver status` has the link with its token", url)
        on_ready(address)
        broker.run()
    log.info("Stopped")


def _make_log_private() -> None:
    """The log quotes learners' exceptions, and holds whatever their envs print."""
    log_file = sys.stderr.fileno()
    if stat.S_ISREG(mode := os.fstat(log_file).st_mode):
        with suppress(OSError):  # a service manager's file, whose group is its choice
            os.fchmod(log_file, mode & 0o700)
        if os.fstat(log_file).st_mode & stat.S_IROTH:
            raise ArgumentError(
                "Every user can read the log, and the daemon cannot change that. Name a file of "
                "your own with --log-file."
            )


def _report(**content: str) -> None:
    """Write the one line that the launcher waits for, and close this end of its pipe."""
    print(json.dumps(content), flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())


def main() -> None:
    try:
        serve(Config(**json.load(sys.stdin)), lambda address: _report(address=address))
    except EnvServerError as error:
        _report(error=str(error))
        sys.exit(1)
