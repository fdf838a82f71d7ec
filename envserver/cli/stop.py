"""`envserver stop`."""

import json
import os
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from glob import escape
from typing import Annotated

import psutil
import typer

from envserver.broker.operator import Operator, connect_as_operator, record_at
from envserver.monitoring.figures import printable
from envserver_client.brokers.records import (
    DaemonRecord,
    is_locked,
    running_daemons,
    state_folder,
    this_place,
)
from envserver_client.errors import ArgumentError, DeadlineError, EnvServerError
from envserver_client.system.clock import Deadline
from envserver_client.transport.addresses import parse_address

_EXIT_SECONDS = 15.0

AddressArgument = Annotated[
    str | None,
    typer.Argument(
        help="[default: ENVSERVER_ADDRESS, or your only daemon on this machine]", show_default=False
    ),
]


def stop(
    address: AddressArgument = None,
    drain: Annotated[
        bool, typer.Option(help="Refuse new pools, and stop when the open ones have closed.")
    ] = False,
) -> None:
    """Stop a daemon of yours on this machine, and its workers."""
    address = address or os.environ.get("ENVSERVER_ADDRESS")
    if record := _of_the_first_release(address):
        if drain:
            raise ArgumentError(
                f"The daemon at {record.address} is of a release that cannot drain."
            )
        (process := psutil.Process(record.pid)).terminate()
        _wait_while(lambda: _is_running(process), record.pid)
        typer.echo(f"Stopped the daemon at {record.address}", err=True)
        return
    with connect_as_operator(address) as operator, ExitStack() as cleanup:
        # The daemon deletes its record before it has ended, but it keeps the lock.
        record = operator.record
        file = record and cleanup.enter_context(record.path.open("rb"))
        operator.ask("stop", drain=drain)
        if drain:
            _wait_for_pools(operator)
        if record and file:
            _wait_while(lambda: is_locked(file), record.pid)
    typer.echo(f"Stopped the daemon at {operator.client.server.address}", err=True)


def _wait_for_pools(operator: Operator) -> None:
    """The daemon stops by itself after the last."""
    shown, record = None, operator.record
    while record and record.alive:
        with suppress(EnvServerError):
            pools = operator.ask("status")["pools"]
            listed = ", ".join(f"{each['id']} ({printable(each['owner'] or '')})" for each in pools)
            if pools and listed != shown:
                advice = " After Ctrl-C the daemon goes on draining." * (shown is None)
                typer.echo(f"Waiting for these pools to close: {listed}.{advice}", err=True)
                shown = listed
        time.sleep(0.25)


def _wait_while(running: Callable[[], bool], pid: int) -> None:
    deadline = Deadline(_EXIT_SECONDS)
    while running():
        if not deadline.left():
            raise DeadlineError(f"The daemon {pid} agreed to stop, and has not.")
        time.sleep(0.02)


def _is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def _of_the_first_release(address: str | None) -> DaemonRecord | None:
    """A daemon that has outlived an upgrade takes no request of ours, and locks no record."""
    records = []
    for path in state_folder().glob(f"daemon-{escape(socket.gethostname())}-*.json"):
        with suppress(OSError, ValueError, LookupError, TypeError, psutil.Error):
            content = json.loads(path.read_bytes())
            born, process = content.pop("born"), psutil.Process(content["pid"])
            same = abs(process.create_time() - psutil.boot_time() - born) < 2
            if same and _is_broker(process) and this_place().endswith(content["place"]):
                records.append(DaemonRecord(path, id="", secret=None, **content))
    if address:
        return record_at(parse_address(address), records)
    if records and len(everyone := records + running_daemons()) > 1:
        listed = ", ".join(record.address for record in everyone)
        raise ArgumentError(f"Several daemons are running. Name one of {listed}.")
    return records[0] if records else None


def _is_broker(process: psutil.Process) -> bool:
    return " ".join(process.cmdline()).startswith("envserver broker ")
