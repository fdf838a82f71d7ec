"""Checkpoint files, and folders of them. docs/formats.md gives the format."""

import hashlib
import logging
import os
import re
import struct
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from envserver_client import limits, snapshots
from envserver_client.errors import ArgumentTypeError, EnvServerError, SnapshotError
from envserver_client.options.settings import whole
from envserver_client.protocol import values
from envserver_client.protocol.messages import field
from envserver_client.snapshots import Snapshot
from envserver_client.system.whole_files import read_path, sweep_drafts, unreadable, write_whole

log = logging.getLogger("envserver")

VERSION = 3
_MAGIC = b"ENVSCKPT"
_START = struct.Struct("<8sI")
_DIGEST_BYTES = 32
_NAME = re.compile(r"checkpoint-(\d+)\.envs")
_DEFAULT_KEEP = 3


class _DamagedError(SnapshotError):
    """A file that is not whole, as against one that this release cannot read."""


class Checkpoint(NamedTuple):
    snapshot: Snapshot
    data: Any = None
    """The learner's own."""


class Loaded(tuple[Any, dict[str, Any]]):
    """What `load` returns. It is the pair `(obs, info)`, and says where they came from."""

    path: Path
    """The file that was loaded."""
    data: Any
    """What `save` was given as `data`."""


def to_bytes(snapshot: Snapshot, data: Any = None) -> bytes:
    document: dict[str, Any] = {"settings": snapshot._settings, "states": list(snapshot._states)}
    if data is not None:
        document["data"] = _pack_data(data)
    content = _START.pack(_MAGIC, VERSION) + values.pack(document)
    return content + hashlib.sha256(content).digest()


def _pack_data(data: Any) -> bytes:
    try:
        packed = values.pack_exactly(data)
        values.unpack(packed, limits.AUX_BYTES)  # what would not load is refused now
    except EnvServerError as error:
        raise ArgumentTypeError(
            "data can hold only numbers, strings, bytes, arrays, tuples, lists and dicts, in up to "
            f"1 GiB. {error}"
        ) from None
    return packed


def from_bytes(data: bytes) -> Checkpoint:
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


def _read_document(document: memoryview) -> Checkpoint:
    """The versions differ only in the states that they may hold, and those say what they are."""
    try:
        body = values.unpack(document, _START.size + len(document))
        settings, states = field(body, "settings", dict), field(body, "states", list)
        packed = field(body, "data", bytes, b"")
        data = values.unpack(packed, limits.AUX_BYTES) if packed else None
    except EnvServerError as error:
        raise _DamagedError(f"It is malformed. {error}") from None
    named = all(type(name) is str and _is_plain(value) for name, value in settings.items())
    if not named or not states or not all(type(state) is bytes for state in states):
        raise _DamagedError("It is malformed: it needs plain settings, and a state for each env.")
    return Checkpoint(Snapshot(tuple(range(len(states))), tuple(states), settings), data)


_READERS = dict.fromkeys((1, 2, 3), _read_document)
"""A reader for every version that has been released. Each gives a checkpoint of today's form."""


def _is_plain(value: object) -> bool:
    items = (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    )
    return all(item is None or type(item) in (str, int, float, bool) for item in items)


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
            self._own[_key(file)] = content[-_DIGEST_BYTES:]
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
        file.seek(-_DIGEST_BYTES, os.SEEK_END)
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
                raise _DamagedError(f"Cannot load {file}. It is not a file, or is a broken link.")
            return file, _read(file)
        except _DamagedError as error:
            log.warning("%s Trying the one before.", error)
    raise SnapshotError(f"The folder {path} holds no whole checkpoint.")


def _read(path: Path) -> Checkpoint:
    try:
        with path.open("rb") as file:
            start = file.read(len(_MAGIC))  # a foreign file may be huge
            return from_bytes(start + file.read() if start == _MAGIC else start)
    except OSError as error:
        raise unreadable(path, error) from error
    except SnapshotError as error:
        raise type(error)(f"Cannot load {path}. {error}") from None


def _numbered(folder: Path) -> list[tuple[int, Path]]:
    """Newest first."""
    matches = ((_NAME.fullmatch(file.name), file) for file in folder.iterdir())
    return sorted(((int(match[1]), file) for match, file in matches if match), reverse=True)
