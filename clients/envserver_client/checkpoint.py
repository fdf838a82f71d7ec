"""Checkpoint files, and folders of them."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envserver_client import snapshots
from envserver_client.errors import SnapshotError
from envserver_client.options.settings import whole
from envserver_client.pool.results import Infos, Observations
from envserver_client.protocol.checkpoints import (
    DIGEST_BYTES,
    MAGIC,
    Content,
    DamagedError,
    pack,
    unpack,
)
from envserver_client.snapshots import Snapshot
from envserver_client.system.whole_files import read_path, sweep_drafts, unreadable, write_whole

log = logging.getLogger("envserver")

_NAME = re.compile(r"checkpoint-(\d+)\.envs")
_DEFAULT_KEEP = 3


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    data: Any = None
    """The learner's own."""


class Loaded(tuple[Observations, Infos]):
    """What `load` returns. It is the pair `(obs, info)`, and says where they came from."""

    path: Path
    """The file that was loaded."""
    data: Any
    """What `save` was given as `data`."""


def to_bytes(snapshot: Snapshot, data: Any = None) -> bytes:
    return pack(Content(snapshot.env_ids, snapshot._states, snapshot._settings, data))


def from_bytes(data: bytes) -> Checkpoint:
    content = unpack(data)
    return Checkpoint(Snapshot(content.env_ids, content.states, content.settings), content.data)


class Checkpoints:
    """The files of one pool. A folder may hold those of others too, which it never deletes."""

    def __init__(self) -> None:
        self._own: dict[Path, bytes] = {}
        """The checksums of the files in folders that it has saved, or whose run it has resumed."""

    def save(self, snapshot: Snapshot, given: Any, keep: int | None, data: Any) -> Path:
        path, content = read_path(given), to_bytes(snapshot, data)
        try:
            if keep is None and not (path.is_dir() or os.fspath(given).endswith(("/", os.sep))):
                write_whole(path, [content])
                return path
            keep = whole(1)("keep", _DEFAULT_KEEP if keep is None else keep)
            numbered = _numbered(path) if path.is_dir() else []
            older = [file for _, file in numbered if self._owns(file)]
            file = path / f"checkpoint-{numbered[0][0] + 1 if numbered else 1:06}.envs"
            self._own[_key(file)] = content[-DIGEST_BYTES:]
            write_whole(file, [content], like=older[0] if older else None)
            for stale in older[keep - 1 :]:
                stale.unlink(missing_ok=True)
                self._own.pop(_key(stale), None)
            sweep_drafts(path)
            return file
        except OSError as error:
            raise SnapshotError(f"Cannot save to {path}: {error.strerror}.") from error

    def _owns(self, file: Path) -> bool:
        with suppress(OSError, KeyError):
            return file.is_file() and self._own[_key(file)] == _checksum(file)
        return False

    def resume(self, loaded: Path, snapshot: Snapshot) -> None:
        """Take over the files beside a loaded one that a pool like its own has saved."""
        with suppress(OSError):
            for _, file in _numbered(loaded.parent) if _NAME.fullmatch(loaded.name) else ():
                with suppress(SnapshotError):
                    new = file.is_file() and not self._owns(file)
                    if new and snapshots.are_alike(_read(file).snapshot, snapshot):
                        self._own[_key(file)] = _checksum(file)


def _key(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _checksum(path: Path) -> bytes:
    with path.open("rb") as file:
        file.seek(-DIGEST_BYTES, os.SEEK_END)
        return file.read()


def load(path: Path) -> tuple[Path, Checkpoint]:
    """The file, or the newest whole one in the folder."""
    try:
        files = _numbered(path) if path.is_dir() else None
    except OSError as error:
        raise unreadable(path, error) from error
    if files is None:
        return path, _read(path)
    for _, file in files:
        try:
            if not file.is_file():  # such as a link whose target is gone
                raise DamagedError(f"Cannot load {file}. It is not a file, or is a broken link.")
            return file, _read(file)
        except DamagedError as error:
            log.warning("%s Trying the one before.", error)
    raise SnapshotError(f"The folder {path} holds no whole checkpoint.")


def _read(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            start = file.read(len(MAGIC))  # a foreign file may be huge
            return from_bytes(start + file.read() if start == MAGIC else start)
    except OSError as error:
        raise unreadable(path, error) from error
    except SnapshotError as error:
        raise type(error)(f"Cannot load {path}. {error}") from None


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    """Newest first."""
    matches = ((_NAME.fullmatch(file.name), file) for file in folder.iterdir())
    return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)
