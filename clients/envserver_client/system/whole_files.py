"""Writing a user's file so that a crash leaves the old one or the new one, and never half."""

import os
import secrets
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from envserver_client.errors import (
    ArgumentError,
    ArgumentTypeError,
    EnvServerError,
    SnapshotError,
    passed_on,
)

_DRAFT_SECONDS = 3600


def read_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise ArgumentTypeError(f"Expected the path of a file or a folder, not {path!r}.")
    try:
        return Path(path).expanduser()
    except RuntimeError:
        raise ArgumentError(f"{os.fspath(path)!r} is in an unknown user's home.") from None


def unreadable(path: Path, error: OSError, verb: str = "load") -> EnvServerError:
    """That of a missing file is also a `FileNotFoundError`, so a first run can be told apart."""
    missing = "FileNotFoundError" if isinstance(error, FileNotFoundError) else None
    return passed_on(SnapshotError, missing, f"Cannot {verb} {path}: {error.strerror}.")


def write_whole(path: Path, pieces: Iterable[bytes], like: Path | None = None) -> None:
    """The file gets the permissions of `like`, or else keeps those that it has."""
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise SnapshotError(f"Cannot save to {path}: it is not a regular file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_of(path, like) as draft, draft.open("wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fsync(file.fileno())
    with suppress(OSError):  # some file systems cannot sync a folder
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


@contextmanager
def draft_of(path: Path, like: Path | None = None) -> Iterator[Path]:
    """An empty file, which takes the place of `path` unless the block raises."""
    draft, like = path.with_name(f".envserver-{secrets.token_hex(4)}.tmp"), like or path
    try:
        old = like.stat() if like.exists() else None
        draft.touch(0o600 if old else 0o666, exist_ok=False)
        yield draft
        if old:
            _give_permissions(draft, old)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _give_permissions(path: Path, old: os.stat_result) -> None:
    """The old mode must not come to apply to another group."""
    mode = stat.S_IMODE(old.st_mode)
    if path.stat().st_gid != old.st_gid:
        try:
            os.chown(path, -1, old.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(mode)


def sweep_drafts(folder: Path) -> None:
    """Delete what processes left that were killed as they wrote."""
    for draft in folder.glob(".envserver-*.tmp"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > _DRAFT_SECONDS:
                draft.unlink()
