"""`envserver keygen` and `envserver keys`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from envserver.monitoring.figures import printable
from envserver.transport.keyring import Keyring, default_folder
from envserver_client.errors import ArgumentError, nearest

Folder = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        envvar="ENVSERVER_KEYS",
        help="The server's keys. [default: in your config folder]",
    ),
]

app = typer.Typer(
    help="List and revoke clients' keys.", no_args_is_help=True, rich_markup_mode=None
)


def keygen(
    name: Annotated[str, typer.Argument(help="Who the key is for.")] = "learner",
    keys: Folder = None,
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


def _existing(folder: Path | None) -> Keyring:
    keyring = Keyring((folder or default_folder()).expanduser())
    if not keyring.server_file.exists():
        raise ArgumentError(
            f"{keyring.folder} has no keys. Run `envserver keygen`, or name the folder with --keys."
        )
    return keyring


@app.command("list")
def list_keys(keys: Folder = None) -> None:
    """Print the name of each key that is admitted, and the day on which it was made."""
    clients = _existing(keys).clients()
    for name, path in clients.items():
        day = time.strftime("%Y-%m-%d", time.localtime(path.stat().st_mtime))
        print(f"{printable(name):<{max(map(len, clients))}}  {day}")


@app.command()
def revoke(
    name: Annotated[str, typer.Argument(help="As `keys list` shows it.")], keys: Folder = None
) -> None:
    """Refuse a key from now on. Running daemons close its pools within seconds."""
    if name not in (clients := _existing(keys).clients()):
        raise ArgumentError(f"There is no key {name!r}.{nearest(name, clients)}")
    clients[name].unlink()
    typer.echo(f"Revoked the key {name!r}.", err=True)
