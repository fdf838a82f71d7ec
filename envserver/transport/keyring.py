"""A server's folder of keys: its own pair, and the allow-list of clients' public keys."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs
import zmq

from envserver.logs import refusals
from envserver_client.errors import ArgumentError
from envserver_client.system.machine import user_name
from envserver_client.transport.keys import ClientKey, read_keys


def default_folder() -> Path:
    return platformdirs.user_config_path("envserver") / "keys"


def write_private(path: Path, content: object) -> None:
    """Write JSON to a new file that only its owner can read."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        json.dump(content, file, indent=2)
        file.write("\n")


@dataclass(frozen=True)
class Keyring:
    folder: Path

    @property
    def server_file(self) -> Path:
        return self.folder / "server.json"

    def own_key(self) -> ClientKey:
        """The server's pair. With it the broker and the operator connect as clients."""
        public, secret = read_keys(self.server_file, "public", "secret")
        return ClientKey(public, secret, public)

    def clients(self) -> dict[str, Path]:
        """The allow-list's files, by name."""
        return {path.stem: path for path in sorted(self.folder.glob("clients/*.json"))}

    def name_of(self, public: str) -> str | None:
        """None if a key is not allowed. The files are read each time, so changes apply at once."""
        for name, path in (user_name(), self.server_file), *self.clients().items():
            try:
                if read_keys(path, "public") == [public]:
                    return name
            except ArgumentError as error:
                refusals.warning("%s", error)
        return None

    def lets_in(self, public: str, origin: str) -> bool:
        """For a handshake from that host."""
        if not (admitted := self.name_of(public) is not None):
            refusals.warning("Refused the key %s from %s: it is unknown or revoked", public, origin)
        return admitted

    def add_client(self, name: str, output: Path) -> None:
        """Make a client's key file and admit it. The server's pair is made on first use."""
        if not re.fullmatch(r"\w[\w.@-]{0,63}", name):
            raise ArgumentError(f"{name!r} cannot name a key: use letters, digits and ._@-")
        entry = self.folder / "clients" / f"{name}.json"
        if entry.exists():
            raise ArgumentError(
                f"The client {name!r} has a key already. `envserver keys revoke` removes it."
            )
        if output.exists():
            raise ArgumentError(f"{output} exists, and a key is never overwritten.")
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        entry.parent.mkdir(0o700, exist_ok=True)
        if not self.server_file.exists():
            write_private(self.server_file, _new_pair())
        pair = _new_pair()
        write_private(output, {**pair, "server": self.own_key().public})
        write_private(entry, {"public": pair["public"]})


def _new_pair() -> dict[str, str]:
    public, secret = zmq.curve_keypair()
    return {"public": public.decode(), "secret": secret.decode()}
