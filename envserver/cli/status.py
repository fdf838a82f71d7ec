"""`envserver status`."""

import json
import time
from pathlib import Path
from typing import Annotated

import typer

from envserver.broker.operator import Operator, connect_as_operator
from envserver.cli.stop import AddressArgument
from envserver_client.errors import ConnectError, DeadlineError

_REFRESH_SECONDS = 1.0


def status(
    address: AddressArgument = None,
    as_json: Annotated[
        bool, typer.Option("--json/--no-json", help="Print JSON; with --watch, a line a second.")
    ] = False,
    watch: Annotated[bool, typer.Option(help="Keep the figures live, until Ctrl-C.")] = False,
    key: Annotated[Path | None, typer.Option(help="A client key file.")] = None,
) -> None:
    """Show a daemon's pools and workers."""
    with connect_as_operator(address, key) as operator:
        if as_json and not watch:
            print(json.dumps(operator.ask("status"), indent=2))
        elif not watch:
            from rich.console import Console

            from envserver.cli.report import render

            Console().print(render(operator.ask("status")))
        else:
            try:
                _stream(operator) if as_json else _watch(operator)
            except KeyboardInterrupt:
                return


def _stream(operator: Operator) -> None:
    while True:
        print(json.dumps(operator.ask("status")), flush=True)
        time.sleep(_REFRESH_SECONDS)


def _watch(operator: Operator) -> None:
    """Redraw a terminal, and append to anything else. A daemon that goes away is waited for."""
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    from envserver.cli.report import render

    console, view = Console(), render(operator.ask("status"))
    with Live(console=console, auto_refresh=False, transient=not console.is_interactive) as live:
        while True:
            if console.is_interactive:
                live.update(view, refresh=True)
            else:
                console.print(view, "")
            time.sleep(_REFRESH_SECONDS)
            try:
                view = render(operator.ask("status"))
            except (ConnectError, DeadlineError):
                view = Text(f"Waiting for {operator.client.server.address} to answer.", "yellow")
