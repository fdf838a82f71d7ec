"""The file of a replay buffer. docs/formats.md gives the format."""

import hashlib
import json
import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from envserver_client.errors import SnapshotError
from envserver_client.replay.store import Store
from envserver_client.system.whole_files import sweep_drafts, unreadable, write_whole

VERSION = 1
_MAGIC = b"ENVSRPLY"
_START = struct.Struct("<8sII")
_DIGEST_BYTES = 32
_PIECE_BYTES = 1 << 20

Arrays = list[NDArray[Any]]


def _of_store(store: Store) -> Iterator[NDArray[Any]]:
    """It is lazy, since a reader fills the heads before it knows the sizes of the open chunks."""
    yield from (store.heads, store.first_chunks, store.latest)
    for chunk, (_, used) in zip(store.open_chunks, store.heads.tolist(), strict=True):
        yield chunk[:used]


def _bytes_of(array: NDArray[Any]) -> Any:
    return array.reshape(-1).view(np.uint8)


def write(path: Path, header: dict[str, Any], arrays: Arrays, store: Store) -> None:
    text = json.dumps({**header, "chunks": len(store.chunks)}).encode()
    index = np.array([list(store.chunks), list(map(len, store.chunks.values()))], np.int64)

    def pieces() -> Iterator[bytes]:
        digest, start = hashlib.sha256(), _START.pack(_MAGIC, VERSION, len(text)) + text
        middle = map(_bytes_of, (*arrays, *_of_store(store), index))
        for piece in (start, *middle, *store.chunks.values()):
            digest.update(piece)
            yield piece
        yield digest.digest()

    try:
        sweep_drafts(path.parent)
        write_whole(path, pieces())
    except OSError as error:
        raise SnapshotError(f"Cannot save to {path}: {error.strerror}.") from error


@contextmanager
def reading(path: Path) -> Iterator[tuple[dict[str, Any], Callable[[Arrays, Store], None]]]:
    """The header, and a function that fills what has been made from it."""
    try:
        with path.open("rb") as file:
            header = json.loads(file.read(_check(file)))
            yield header, partial(_fill, file, header["chunks"])
    except OSError as error:
        raise unreadable(path, error) from error
    except SnapshotError as error:
        raise SnapshotError(f"Cannot load {path}. {error}") from None
    except (ValueError, TypeError, LookupError) as error:
        raise SnapshotError(f"Cannot load {path}. It is malformed: {error!r}.") from None


def _check(file: BinaryIO) -> int:
    """Returns the size of the header, which the file is left at."""
    start, left = file.read(_START.size), os.fstat(file.fileno()).st_size - _START.size
    if not start.startswith(_MAGIC):
        raise SnapshotError("It is not an envserver replay buffer.")
    digest = hashlib.sha256(start)
    for rest in range(left - _DIGEST_BYTES, 0, -_PIECE_BYTES):
        digest.update(file.read(min(rest, _PIECE_BYTES)))
    if digest.digest() != file.read(_DIGEST_BYTES):
        raise SnapshotError("It is damaged or cut short: its checksum is wrong.")
    _, version, size = _START.unpack(start)
    if version != VERSION:
        raise SnapshotError(
            f"Its format is version {version}, and this release reads {VERSION}. Upgrade envserver."
        )
    file.seek(_START.size)
    return int(size)


def _fill(file: Any, chunks: int, arrays: Arrays, store: Store) -> None:
    index = np.zeros((2, chunks), np.int64)
    for group in arrays, _of_store(store), [index]:
        for array in group:
            file.readinto(_bytes_of(array))
    if os.fstat(file.fileno()).st_size - file.tell() != index[1].sum() + _DIGEST_BYTES:
        raise ValueError("its size is not what its header says")
    store.chunks.update((key, file.read(size)) for key, size in index.T.tolist())
