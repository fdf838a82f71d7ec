"""`envserver run`. The installed command does not come this way: see envserver_launcher."""

from typing import Annotated

import typer

from envserver_launcher import run_python


def run(
    arguments: Annotated[list[str], typer.Argument(metavar="SCRIPT [ARGS] | -m MODULE [ARGS]")],
) -> None:
    """Run a Python program as `python` would, with its Atari envs on the native engine."""
    run_python(arguments)
