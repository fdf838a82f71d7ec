"""Checkpoint files, and folders of them. docs/checkpoints.md gives the format."""

import hashlib
import logging
import os
import re
import secrets
import struct
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from envserver_client.protocol import values
from envserver_client.protocol.errors import ArgumentTypeError, EnvServerError, SnapshotError
from envserver_client.protocol.messages import field
from envserver_client.protocol.settings import whole
from envserver_client.snapshots import Snapshot

log = logging.getLogger("envserver")

VERSION = 2
_MAGIC = b"ENVSCKPT"
_START = struct.Struct("<8sI")
_DIGEST_BYTES = 32
_NAME = re.compile(r"checkpoint-(\d+)\.envs")
_DEFAULT_KEEP = 3
_DRAFT_SECONDS = 3600


class _DamagedError(SnapshotError):
    """A file that is not whole, as against one that this release cannot read."""


def to_bytes(snapshot: Snapshot) -> bytes:
    body = values.pack({"settings": snapshot._settings, "states": list(snapshot._states)})
    content = _START.pack(_MAGIC, VERSION) + body
    return content + hashlib.sha256(content).digest()


def from_bytes(data: bytes) -> Snapshot:
    content, digest = memoryview(data)[:-_DIGEST_BYTES], data[-_DIGEST_BYTES:]
    if not data.startswith(_MAGIC):
        raise _DamagedError("It is not an envserver checkpoint.")
    if len(content) < _START.size or hashlib.sha256(content).digest() != digest:
        raise _DamagedError("It is damaged or cut short: its checksum is wrong.")
    if (version := _START.unpack_from(content)[1]) not in _READERS:
        raise SnapshotError(
            f"Its format is version {version}, and this release reads {VERSION}. Upgrade envserver."
        )
    return _READERS[version](content[_START.size :])


def _read_document(document: memoryview) -> Snapshot:
    """Version 2 differs only in the states that it may hold, and those say what they are."""
    try:
        body = values.unpack(document, _START.size + len(document))
        settings, states = field(body, "settings", dict), field(body, "states", list)
    except EnvServerError as error:
        raise _DamagedError(f"It is malformed. {error}") from None
    named = all(type(name) is str and _is_plain(value) for name, value in settings.items())
    if not named or not states or not all(type(state) is bytes for state in states):
        raise _DamagedError("It is malformed: it needs plain settings, and a state for each env.")
    return Snapshot(tuple(range(len(states))), tuple(states), settings)


_READERS = {1: _read_document, 2: _read_document}
"""A reader for every version that has been released. Each gives a snapshot of today's form."""


def _is_plain(value: object) -> bool:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    return all(item is None or type(item) in (str, int, float, bool) for item in items)


def read_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise ArgumentTypeError(f"Expected the path of a file or a folder, not {path!r}.")
    return Path(path).expanduser()


def save(snapshot: Snapshot, given: Any, keep: int | None) -> Path:
    path = read_path(given)
    try:
        if keep is None and not (path.is_dir() or os.fspath(given).endswith(("/", os.sep))):
            write_whole(path, to_bytes(snapshot))
            return path
        keep = whole(1)("keep", _DEFAULT_KEEP if keep is None else keep)
        older = _numbered(path) if path.is_dir() else []
        file = path / f"checkpoint-{older[0][0] + 1 if older else 1:06}.envs"
        write_whole(file, to_bytes(snapshot))
        for _, stale in older[keep - 1 :]:
            stale.unlink(missing_ok=True)
        _sweep_drafts(path)
        return file
    except OSError as error:
        raise SnapshotError(f"Cannot save to {path}: {error.strerror}.") from error


def write_whole(path: Path, data: bytes) -> None:
    """After a crash the path holds the old file or the new one, whole."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise SnapshotError(f"Cannot save to {path}: it is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".envserver-{secrets.token_hex(4)}.tmp")
    try:
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # some file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _sweep_drafts(folder: Path) -> None:
    """Delete what processes left that were killed as they wrote."""
    for draft in folder.glob(".envserver-*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()


def load(path: Path) -> tuple[Path, Snapshot]:
    """The file, or the newest whole one in the folder."""
    try:
        if not path.is_dir():
            return path, _read(path)
        files = _numbered(path)
    except OSError as error:
        raise SnapshotError(f"Cannot load {path}: {error.strerror}.") from error
    for _, file in files:
        try:
            return file, _read(file)
        except _DamagedError as error:
            log.warning("%s Trying the one before.", error)
    raise SnapshotError(f"The folder {path} holds no whole checkpoint.")


def _read(path: Path) -> Snapshot:
    try:
        with path.open("rb") as file:
            start = file.read(len(_MAGIC))  # a foreign file may be huge
            return from_bytes(start + file.read() if start == _MAGIC else start)
    except OSError as error:
        raise SnapshotError(f"Cannot load {path}: {error.strerror}.") from error
    except SnapshotError as error:
        raise type(error)(f"Cannot load {path}. {error}") from None


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    """Newest first."""
    matches = ((_NAME.fullmatch(file.name), file) for file in folder.iterdir())
    return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)
