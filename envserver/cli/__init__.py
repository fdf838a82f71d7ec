"""The command line: a module for each command."""

import io
import sys
from collections.abc import Callable
from typing import Annotated, NoReturn

import typer

from envserver.cli import (
    bench,
    close,
    cluster,
    games,
    keys,
    record,
    replay,
    run,
    serve,
    status,
    stop,
    verify,
)
from envserver.monitoring.figures import printable
from envserver_client import EnvServerError, __version__
from envserver_client.errors import RemoteError

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "serve": serve.serve,
    "start": serve.start,
    "stop": stop.stop,
    "close": close.close,
    "status": status.status,
    "bench": bench.bench,
    "record": record.record,
    "replay": replay.replay,
    "games": games.games,
    "verify": verify.verify,
    "keygen": keys.keygen,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)
_PASS_ON = {"ignore_unknown_options": True, "allow_interspersed_args": False}
app.command("run", context_settings=_PASS_ON)(run.run)
app.add_typer(keys.app, name="keys")
app.add_typer(cluster.app, name="cluster")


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
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may lack a name's letters
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="envserver", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except RemoteError as error:  # the traceback of the user's own env
        sys.exit(f"Error: {error}")
    except (EnvServerError, OSError) as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> NoReturn:
    """Report a user's mistake in one line, with no traceback."""
    usage = message.startswith("Usage: ")  # a group's help, when it was given no command
    print(message if usage else f"Error: {printable(' '.join(message.split()))}", file=sys.stderr)
    sys.exit(status)
