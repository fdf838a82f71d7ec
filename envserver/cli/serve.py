"""`envserver serve` and `envserver start`, which take the same flags."""

import os
import socket
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import IO, Annotated

import typer
from typer import Option

from envserver.server import daemon
from envserver.server.config import Config
from envserver.server.records import state_folder
from envserver_client.processes import launch_broker
from envserver_client.protocol.errors import ArgumentError

_DEFAULT = Config()


def _with_flags(run: Callable[[Config, Path | None], None]) -> Callable[..., None]:
    def command(
        host: Annotated[
            str, Option(help="Interface to listen on. Any but loopback needs keys.")
        ] = _DEFAULT.host,
        port: Annotated[
            int, Option(help="Take the first free range at or above this port; 0 for any ports.")
        ] = _DEFAULT.port,
        strict_port: Annotated[
            bool, Option(help="Fail if the range at --port is not free.")
        ] = False,
        max_workers: Annotated[
            int | None, Option(min=1, help="Workers in all pools. [default: 4 a core, at least 16]")
        ] = None,
        max_pool_memory: Annotated[
            int | None,
            Option(
                min=1,
                metavar="MIB",
                help="Refuse a pool estimated at more. [default: half of the memory]",
            ),
        ] = None,
        lease: Annotated[
            float,
            Option(metavar="SECONDS", help="Free a pool whose client is silent for this long."),
        ] = _DEFAULT.lease,
        keys: Annotated[
            Path | None,
            Option(metavar="FOLDER", help="Require the keys in this folder, on loopback too."),
        ] = None,
        insecure: Annotated[
            bool, Option(help="Admit anyone who can reach --host, without keys.")
        ] = False,
        allow_pickle: Annotated[
            bool, Option(help="Accept env factories, and so let clients run any code here.")
        ] = False,
        log_file: Annotated[Path | None, Option(help="Append the log to this file.")] = None,
    ) -> None:
        config = Config(
            host=host,
            port=port,
            strict_port=strict_port,
            max_workers=max_workers or 0,
            max_pool_memory=max_pool_memory or 0,
            lease=lease,
            keys=str(keys) if keys else None,
            insecure=insecure,
            allow_pickle=allow_pickle,
        )
        run(config.resolved(), log_file)

    command.__doc__ = run.__doc__
    return command


@_with_flags
def serve(config: Config, log_file: Path | None) -> None:
    """Run a broker in the foreground, and print its address."""
    if log_file is not None:
        with _open_log(log_file) as log:
            os.dup2(log.fileno(), sys.stderr.fileno())
    daemon.serve(config, lambda address: print(address, flush=True))


@_with_flags
def start(config: Config, log_file: Path | None) -> None:
    """Start a broker in the background, and print its address."""
    with _open_log(log_file) as log:
        process, address = launch_broker(asdict(config), log)
    typer.echo(f"Started the daemon {process.pid}. Its log is {log.name}", err=True)
    print(address)


def _open_log(path: Path | None) -> IO[bytes]:
    try:
        return (path or state_folder() / f"{socket.gethostname()}.log").expanduser().open("ab")
    except OSError as error:
        raise ArgumentError(f"Cannot write the log {error.filename}: {error.strerror}.") from None
