"""The command line: a module for each command."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from envserver.cli import bench, games, keygen, serve, status, stop, verify
from envserver_client import EnvServerError, __version__

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve.serve,
    "start": serve.start,
    "stop": stop.stop,
    "status": status.status,
    "bench": bench.bench,
    "games": games.games,
    "verify": verify.verify,
    "keygen": keygen.keygen,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Serve batches of Atari environments to reinforcement-learning code."""


def main() -> None:
    try:
        app(prog_name="envserver")
    except EnvServerError as error:
        sys.exit(f"Error: {error}")
