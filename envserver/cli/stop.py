"""`envserver stop`."""

import time
from typing import Annotated

import typer

from envserver.broker.operator import connect_as_operator
from envserver_client.clock import Deadline
from envserver_client.protocol.errors import DeadlineError

_EXIT_SECONDS = 15.0

AddressArgument = Annotated[
    str | None,
    typer.Argument(
        help="[default: ENVSERVER_ADDRESS, or your only daemon on this machine]", show_default=False
    ),
]


def stop(address: AddressArgument = None) -> None:
    """Stop a daemon of yours on this machine, and its workers."""
    with connect_as_operator(address) as operator:
        operator.ask("stop")
    deadline = Deadline(_EXIT_SECONDS)
    while operator.record and operator.record.alive:
        if not deadline.left():
            raise DeadlineError(f"The daemon {operator.record.pid} agreed to stop, and has not.")
        time.sleep(0.02)
    typer.echo(f"Stopped the daemon at {operator.client.server.address}", err=True)
