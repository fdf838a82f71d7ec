"""A broker as a process: it handles signals, writes its record and reports that it is ready."""

import json
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import ExitStack

from envserver.broker.config import Config
from envserver.broker.loop import Broker
from envserver.broker.records import DaemonRecord, running_daemons
from envserver.logs import log_to_stderr
from envserver_client.files import reserve_files
from envserver_client.protocol.errors import EnvServerError

log = logging.getLogger(__name__)

_FILES_OF_ITS_OWN = 24


def serve(config: Config, on_ready: Callable[[str], None]) -> None:
    """Run a broker until it is told to stop. `on_ready` is given its address."""
    log_to_stderr("broker", logging.WARNING if config.secret else logging.INFO)
    config = config.resolved()
    ports = config.max_workers if config.port else 0
    reserve_files(ports + _FILES_OF_ITS_OWN, "The server", always_raise=True)
    with ExitStack() as cleanup:
        broker = Broker(config)
        cleanup.callback(broker.close)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                signal.signal(number, lambda *_: setattr(broker, "stopping", True))
        address = str(broker.address.local())
        if not config.secret:
            _publish(
                DaemonRecord.of_this_process(broker.address, broker.operator_token, config.keys),
                cleanup,
            )
        access = f"with the keys in {config.keys}" if config.keys else "without keys"
        log.info("Listening on %s %s, for %d workers", broker.address, access, config.max_workers)
        if url := broker.dashboard_url(with_token=False):
            hint = "; `envserver status` has the link with its token"
            log.info("The dashboard is at %s%s", url, hint if config.dashboard_token else "")
        on_ready(address)
        broker.run()
    log.info("Stopped")


def _publish(record: DaemonRecord, cleanup: ExitStack) -> None:
    try:
        running_daemons()
        record.write()
    except OSError as error:
        log.warning("`envserver stop` will not find this daemon; send it SIGTERM (%s)", error)
    else:
        cleanup.callback(record.remove)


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
