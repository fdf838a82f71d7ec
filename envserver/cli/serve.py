"""`envserver serve` and `envserver start`, which take the same flags."""

import os
import socket
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import IO, Annotated, Any

import typer

from envserver.broker import daemon
from envserver.broker.config import DASHBOARD_PORT, Config
from envserver.broker.launching import NOT_ON_WINDOWS, launch_broker
from envserver.broker.operator import connect_as_operator
from envserver.broker.records import writable_state_folder
from envserver.cli.settings import gather
from envserver_client.errors import ArgumentError, EnvServerError
from envserver_client.system.variables import unknown_variables

_VARIABLES = """

Each flag can also be a variable, such as ENVSERVER_MAX_WORKERS=8, or a line of the --config file,
such as max-workers = 8. A flag overrides a variable, and a variable the file."""


def _flag(metavar: str | None, text: str, default: object = None) -> Any:
    """A flag is None unless it is given, so that a variable or the file can stand in."""
    shown = "" if default is None else f" [default: {default}]"
    return typer.Option(metavar=metavar, help=text + shown, show_default=False)


def _with_flags(run: Callable[[Config, Path | None], None]) -> Callable[..., None]:
    def command(
        context: typer.Context,
        config: Annotated[str | None, _flag("FILE", "Read settings from this TOML file.")] = None,
        host: Annotated[
            str | None,
            _flag("ADDRESS", "Interface to listen on. Any but loopback needs keys.", Config.host),
        ] = None,
        port: Annotated[
            str | None,
            _flag("N", "Take the first free range at or above this port; 0 for any.", Config.port),
        ] = None,
        strict_port: Annotated[
            bool | None, _flag(None, "Fail if the range at --port is not free.")
        ] = None,
        max_workers: Annotated[
            str | None, _flag("N", "Workers in all pools.", "4 a core, at least 16")
        ] = None,
        max_client_workers: Annotated[
            str | None, _flag("N", "Workers in all pools of one client.", "--max-workers")
        ] = None,
        pin_workers: Annotated[
            bool | None, _flag(None, "Keep each worker of a machine-wide pool on one core.", "on")
        ] = None,
        max_pool_memory: Annotated[
            str | None, _flag("MIB", "Refuse a pool estimated at more.", "half of the memory")
        ] = None,
        lease: Annotated[
            str | None,
            _flag("SECONDS", "Free a pool whose client is silent for this long.", Config.lease),
        ] = None,
        keys: Annotated[
            str | None, _flag("FOLDER", "Admit the clients whose keys are in this folder.")
        ] = None,
        insecure: Annotated[
            bool | None, _flag(None, "Admit anyone who can reach --host, and not only you.")
        ] = None,
        allow_pickle: Annotated[
            bool | None, _flag(None, "Accept env factories, and so let clients run any code here.")
        ] = None,
        log_file: Annotated[str | None, _flag("FILE", "Append the log to this file.")] = None,
        dashboard: Annotated[
            bool | None, _flag(None, "Serve the live page, /metrics, /healthz and /status.")
        ] = None,
        dashboard_host: Annotated[
            str | None,
            _flag("ADDRESS", "Its interface.", Config.dashboard_host),
        ] = None,
        dashboard_port: Annotated[
            str | None, _flag("N", "Its port; 0 for any.", f"the first free from {DASHBOARD_PORT}")
        ] = None,
        dashboard_token: Annotated[
            str | None, _flag("TEXT", "Its token.", "a new random one")
        ] = None,
    ) -> None:
        settings = gather(context.params, os.environ)
        for text in unknown_variables():
            typer.echo(f"Warning: {text}", err=True)
        log = settings.pop("log_file", None)
        if "keys" in settings:
            settings["keys"] = str(settings["keys"])
        run(Config(**settings).resolved(), log)

    command.__doc__ = f"{run.__doc__}{_VARIABLES}"
    return command


@_with_flags
def serve(config: Config, log_file: Path | None) -> None:
    """Run a broker in the foreground, and print its address."""
    if sys.platform == "win32":
        raise EnvServerError(NOT_ON_WINDOWS)
    terminal = os.dup(sys.stderr.fileno())
    if log_file is not None:
        with _open_log(log_file) as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
        config = _with_log(config, log)
    try:
        daemon.serve(config, lambda address: print(address, flush=True))
    finally:  # an error, such as a port in use, must reach the terminal and not only the log
        os.dup2(terminal, sys.stderr.fileno())


@_with_flags
def start(config: Config, log_file: Path | None) -> None:
    """Start a broker in the background, and print its address."""
    with _open_log(log_file) as log:
        process, address = launch_broker(asdict(_with_log(config, log)), log)
    typer.echo(f"Started the daemon {process.pid}. Its log is {log.name}", err=True)
    if config.dashboard:
        with connect_as_operator(address) as operator:
            typer.echo(f"Its dashboard is at {operator.ask('status')['dashboard']}", err=True)
    print(address)


def _with_log(config: Config, log: IO[bytes]) -> Config:
    """Only a plain file can be rotated."""
    path = os.path.realpath(log.name)
    return replace(config, log_path=path if os.path.isfile(path) else None)


def _open_log(path: Path | None) -> IO[bytes]:
    try:
        path = path or writable_state_folder() / f"{socket.gethostname()}.log"
        return open(path, "ab", opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise ArgumentError(
            f"Cannot write the log {error.filename}: {error.strerror}. Name another file with "
            "--log-file, or a writable folder in XDG_STATE_HOME."
        ) from None
