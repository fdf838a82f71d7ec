"""Key files: small JSON maps of CURVE keys in Z85."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from zmq.utils import z85

from envserver_client.errors import ArgumentError, ArgumentTypeError

_KEY_LENGTH = 40


class ClientKey(NamedTuple):
    public: str
    secret: str
    server: str
    """The public key of the server that this client trusts."""

    def __repr__(self) -> str:
        return f"<ClientKey {self.public}>"


def _shown(path: str | os.PathLike[str]) -> str:
    """The path, unless it might be a key file's contents, or a key, given in its place."""
    text = os.fspath(path)
    folder = os.path.dirname(text)
    like_a_path = text.endswith((".key", ".json")) or (len(folder) > 1 and os.path.isdir(folder))
    if len(text) < _KEY_LENGTH or like_a_path or os.path.exists(text):
        return text
    return "(its name is not shown, since it looks like a key: give the file's path, not its text)"


def read_keys(path: str | os.PathLike[str], *names: str) -> list[str]:
    try:
        content = json.loads(Path(path).expanduser().read_bytes())
        keys = [content[name] for name in names]
        if not all(len(z85.decode(key)) == 32 for key in keys):
            raise ValueError("a key is not 32 bytes long")
    except OSError as error:
        raise ArgumentError(f"Cannot read the key file {_shown(path)}: {error.strerror}.") from None
    except Exception:
        raise ArgumentError(
            f"{_shown(path)} is not the right kind of key file: it must hold the keys "
            f"{', '.join(names)}. `envserver keygen` makes one."
        ) from None
    return keys


def find_client_key(key: object) -> ClientKey | None:
    """The key in the given file, or in the one that ENVSERVER_KEY names, or none."""
    key = key or os.environ.get("ENVSERVER_KEY")
    if not key:
        return None
    if isinstance(key, ClientKey):
        return key
    if not isinstance(key, str | os.PathLike):
        raise ArgumentTypeError(f"key must be the path of a key file, not {type(key).__name__}.")
    return ClientKey(*read_keys(key, *ClientKey._fields))
