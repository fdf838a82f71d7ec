"""A daemon's files in its user's state folder. The client's `brokers/records.py` reads them."""

import json
import os
import secrets
import socket
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from envserver.monitoring.history import History
from envserver_client.brokers.records import (
    DaemonRecord,
    is_private,
    read_records,
    spare_folder,
    state_folder,
    this_place,
)
from envserver_client.transport.addresses import Address


def writable_state_folder() -> Path:
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    return state_folder()


def _writable_spare_folder() -> Path:
    (folder := spare_folder()).mkdir(0o700, exist_ok=True)
    if not is_private(folder):
        raise PermissionError(f"{folder} is not a folder of this user's alone")
    return folder


class OwnRecord:
    """This process's record. Its lock lasts until the process ends, which `stop` waits for."""

    def __init__(self, bound: Address, token: str, secret: str | None, keys: str | None) -> None:
        self.id = secrets.token_hex(8)
        self._prefix = f"daemon-{socket.gethostname()}-"
        local = bound.local()
        place = os.getpid(), this_place()
        record = DaemonRecord(
            Path(), self.id, str(local), local != bound, token, secret, keys, *place
        )
        self._content = {name: value for name, value in asdict(record).items() if name != "path"}
        self._path: Path | None = None

    def write(self) -> None:
        """Raises OSError if neither folder can take it."""
        for record in read_records():
            if record.path.name == f"{self._prefix}{record.id}.json" and not record.alive:
                with suppress(OSError):
                    record.path.unlink()
        try:
            self._write_in(writable_state_folder())
        except OSError:
            self._write_in(_writable_spare_folder())

    def _write_in(self, folder: Path) -> None:
        """It is whole and locked before it has its name, so nobody takes it for a dead one's."""
        import fcntl  # Windows lacks it, and runs the commands that need no daemon

        path = folder / f"{self._prefix}{self.id}.json"
        draft = path.with_suffix(".new")
        fd = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            with open(fd, "w", closefd=False) as file:
                json.dump(self._content, file, indent=2)
            os.fsync(fd)  # NFS reports a full disk only now
            self._path = draft.replace(path)
        except OSError:
            os.close(fd)
            draft.unlink()
            raise

    def keep(self) -> None:
        """Write it again if it has been deleted, since its owner cannot get in without it."""
        if self._path is not None and not os.path.exists(self._path):
            with suppress(OSError):
                self.write()

    def remove(self) -> None:
        if self._path is not None:
            with suppress(OSError):
                self._path.unlink()
                spare_folder().rmdir()


def history_path() -> Path:
    return state_folder() / f"history-{socket.gethostname()}.sqlite3"


def open_history(owner: str) -> History:
    """The runs of the daemon whose record has this id."""
    return History(history_path(), owner, _running_ids)


def _running_ids() -> set[str]:
    return {record.id for record in read_records() if record.alive}
