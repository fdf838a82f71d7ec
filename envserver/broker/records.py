"""A file for each running daemon, by which its operator finds it and proves who they are."""

import json
import os
import socket
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import platformdirs
import psutil

from envserver.transport.keyring import write_private
from envserver_client.protocol.addresses import Address


def state_folder() -> Path:
    folder = platformdirs.user_state_path("envserver")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder


@dataclass(frozen=True)
class Record:
    address: str
    everywhere: bool
    """Whether it listens on every interface."""
    token: str
    keys: str | None
    pid: int
    born: float
    """When the process began, since pids are reused."""
    place: str

    @classmethod
    def of_this_process(cls, bound: Address, token: str, keys: str | None) -> "Record":
        address, born = bound.local(), _age_mark(psutil.Process())
        return cls(str(address), address != bound, token, keys, os.getpid(), born, _place())

    @property
    def path(self) -> Path:
        return state_folder() / f"daemon-{socket.gethostname()}-{self.pid}.json"

    @property
    def alive(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return abs(_age_mark(process) - self.born) < 2 and process.status() != "zombie"
        except psutil.Error:
            return False

    def write(self) -> None:
        self.remove()
        write_private(self.path, asdict(self))

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)


def _age_mark(process: psutil.Process) -> float:
    """From boot, which a step of the clock does not move."""
    return process.create_time() - psutil.boot_time()


def _place() -> str:
    """The network that an address belongs to: namespaces of one machine share a home folder."""
    with suppress(OSError):
        return os.readlink("/proc/self/ns/net")
    return ""


def running_daemons() -> list[Record]:
    """This user's daemons on this machine. Records that a killed one left are deleted."""
    records = []
    for path in sorted(state_folder().glob(f"daemon-{socket.gethostname()}-*.json")):
        with suppress(OSError, ValueError, TypeError):
            record = Record(**json.loads(path.read_bytes()))
            if not record.alive:
                record.remove()
            elif record.place == _place():
                records.append(record)
    return records
