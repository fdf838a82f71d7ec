"""The private files by which a user's programs find that user's daemons, and prove who they are.

A daemon holds a lock on its record for as long as it runs. Unlike a pid, that means the same in
every container. It also holds its port for that long, so whoever answers at the address of a
locked record is the daemon that wrote it.
"""

import json
import os
import stat
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

import platformdirs

from envserver_client.transport.addresses import Address


@dataclass(frozen=True)
class DaemonRecord:
    path: Path
    """The names of the other fields are the keys in this file."""
    id: str
    address: str
    everywhere: bool
    """Whether it listens on every interface."""
    token: str = field(repr=False)
    """The operator's."""
    secret: str | None = field(repr=False)
    """What admits a client, if the daemon admits only its owner. It is new at each start."""
    keys: str | None
    pid: int
    place: str
    """See `this_place`."""

    @property
    def alive(self) -> bool:
        try:
            with self.path.open("rb") as file:
                return is_locked(file)
        except OSError as error:  # a lack of descriptors, say, is no sign of its death
            return not isinstance(error, FileNotFoundError)


def is_locked(file: IO[bytes]) -> bool:
    import fcntl  # Windows lacks it, and has no records

    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def state_folder() -> Path:
    return platformdirs.user_state_path("envserver")


def spare_folder() -> Path:
    """For a record that the state folder cannot take. Not TMPDIR, which differs among jobs."""
    return Path(f"/tmp/envserver-{os.geteuid()}-{zlib.crc32(bytes(state_folder())):08x}")


def is_private(folder: Path) -> bool:
    """Anyone could have made a folder in /tmp."""
    with suppress(OSError):
        found = folder.lstat()
        return (found.st_uid, found.st_mode) == (os.geteuid(), stat.S_IFDIR | 0o700)
    return False


def this_place() -> str:
    """The running kernel and its network namespace. An address means nothing in another place."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot} {os.readlink('/proc/self/ns/net')}"
    return ""


def read_records() -> list[DaemonRecord]:
    """Those of dead daemons too, and of any place that shares this user's home."""
    if os.name != "posix":
        return []
    records = []
    for folder in (state_folder(), *filter(is_private, [spare_folder()])):
        with suppress(OSError):
            for path in sorted(folder.glob("daemon-*.json")):
                with suppress(OSError, ValueError, TypeError):
                    records.append(DaemonRecord(path, **json.loads(path.read_bytes())))
    return records


def running_daemons() -> list[DaemonRecord]:
    """This user's daemons in this place."""
    here = this_place()
    return [record for record in read_records() if record.place == here and record.alive]


def running_at(resolve: Callable[[], Address]) -> DaemonRecord | None:
    """This user's daemon at exactly that address, which is looked up only if there is any.

    The secret must not go to any other, not even one that leads to the same daemon: a program that
    passes messages on can also read them.
    """
    if not (records := running_daemons()):
        return None
    wanted = str(resolve().local())
    return next((record for record in records if record.address == wanted), None)
