"""`envserver close`."""

from typing import Annotated

from typer import Argument, Option, echo

from envserver.broker.operator import connect_as_operator, find_pool
from envserver.monitoring.figures import printable


def close(
    pool: Annotated[str, Argument(help="Its number in `envserver status`, or its name.")],
    address: Annotated[
        str | None, Option(help="[default: ENVSERVER_ADDRESS, or your only daemon on this machine]")
    ] = None,
) -> None:
    """Close one pool of a daemon of yours. Its learner gets an error that says so."""
    with connect_as_operator(address) as operator:
        found = find_pool(operator.ask("status")["pools"], pool)
        operator.ask("evict", run=found["run"])
    echo(f"Closed pool {found['id']} of {printable(found['owner'] or 'nobody')}.", err=True)
