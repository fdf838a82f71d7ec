"""A file for each running daemon, by which its operator finds it and proves who they are."""

import json
import os
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from glob import glob
from pathlib import Path

import platformdirs
import psutil

from envserver.monitoring.history import History
from envserver.transport.keyring import write_private
from envserver_client.protocol.addresses import Address


def state_folder() -> Path:
    return platformdirs.user_state_path("envserver")


def writable_state_folder() -> Path:
    state_folder().mkdir(0o700, parents=True, exist_ok=True)
    return state_folder()


@dataclass(frozen=True)
class DaemonRecord:
    address: str
    everywhere: bool
    """Whether it listens on every interface."""
    token: str = field(repr=False)
    keys: str | None
    pid: int
    born: float
    """When the process started. It tells the daemon from a later process with the same pid."""
    place: str
    """Its network namespace. The names of these fields are also the keys in the file."""

    @classmethod
    def of_this_process(cls, bound: Address, token: str, keys: str | None) -> "DaemonRecord":
        address, born = bound.local(), _start_time(psutil.Process())
        return cls(
            str(address), address != bound, token, keys, os.getpid(), born, _network_namespace()
        )

    @property
    def path(self) -> Path:
        return state_folder() / f"daemon-{socket.gethostname()}-{self.pid}.json"

    @property
    def alive(self) -> bool:
        return _is_alive(self.pid, self.born)

    def write(self) -> None:
        writable_state_folder()
        self.remove()
        write_private(self.path, asdict(self))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def history_path() -> Path:
    return state_folder() / f"history-{socket.gethostname()}.sqlite3"


def open_history() -> History:
    """The runs that this process remembers as a daemon."""
    return History(
        history_path(), str(os.getpid()), lambda: {str(each.pid) for each in running_daemons()}
    )


def _is_alive(pid: int, born: float) -> bool:
    try:
        process = psutil.Process(pid)
        return abs(_start_time(process) - born) < 2 and process.status() != "zombie"
    except psutil.Error:
        return False


def _start_time(process: psutil.Process) -> float:
    """In seconds since boot, so that setting the clock does not change it."""
    return process.create_time() - psutil.boot_time()


def _network_namespace() -> str:
    """Namespaces share a home folder, but an address in one means nothing in another."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/net")
    return ""


def running_daemons() -> list[DaemonRecord]:
    """This user's daemons on this machine. The records of dead ones are deleted."""
    records = []
    for name in sorted(glob(f"daemon-{socket.gethostname()}-*.json", root_dir=state_folder())):
        with suppress(OSError, ValueError, TypeError):
            record = DaemonRecord(**json.loads((state_folder() / name).read_bytes()))
            if not record.alive:
                record.remove()
            elif record.place == _network_namespace():
                records.append(record)
    return records
