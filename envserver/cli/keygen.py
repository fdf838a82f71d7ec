"""`envserver keygen`."""

from pathlib import Path
from typing import Annotated

import typer

from envserver.transport.keyring import Keyring, default_folder
from envserver_client.errors import ArgumentError


def keygen(
    name: Annotated[str, typer.Argument(help="Who the key is for.")] = "learner",
    keys: Annotated[
        Path | None,
        typer.Option(
            metavar="FOLDER",
            envvar="ENVSERVER_KEYS",
            help="The server's keys. [default: in your config folder]",
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option(help="[default: NAME.key]")] = None,
) -> None:
    """Make a client key file, admit it to this machine's daemons, and print its path."""
    keyring = Keyring((keys or default_folder()).expanduser())
    output = (output or Path(f"{name}.key")).expanduser().absolute()
    try:
        keyring.add_client(name, output)
    except OSError as error:
        raise ArgumentError(
            f"Cannot write {error.filename}: {error.strerror}. --keys and --output choose where "
            "the files go."
        ) from None
    typer.echo(
        f"Admitted {name!r} in {keyring.folder}\nStart the daemon with --keys {keyring.folder}, "
        "and with --host 0.0.0.0 for other machines. Copy this file to the learner, and name it in "
        "key= or ENVSERVER_KEY:",
        err=True,
    )
    print(output)
