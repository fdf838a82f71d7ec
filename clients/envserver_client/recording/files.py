"""The file of a recording: blocks that are only ever appended. docs/formats.md gives the format."""

import os
import struct
import zlib
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import zstandard

from envserver_client import limits
from envserver_client.errors import EnvServerError, SnapshotError
from envserver_client.protocol import values
from envserver_client.system.whole_files import write_whole

VERSION = 1
_MAGIC = b"ENVSRCRD"
_START = struct.Struct("<8sI")
_HEAD = struct.Struct("<IIII")
_CHECKED = _HEAD.size + 4


class Kind(IntEnum):
    SETTINGS = 0
    KEYFRAME = 1
    ORDERS = 2
    END = 3


class Block(NamedTuple):
    kind: int
    steps: int
    size: int
    checksum: int
    offset: int


class Appender:
    def __init__(self, path: Path, settings: dict[str, Any]) -> None:
        start = _START.pack(_MAGIC, VERSION)
        self.path, self._end = path, (0, zlib.crc32(start))
        """The size of the whole blocks, and the checksum of the last."""
        block, chain = self._packed(Kind.SETTINGS, 0, settings)
        try:
            write_whole(path, [start, block])
            self._file = path.open("r+b", buffering=0)
        except OSError as error:
            raise self._failed(error) from error
        self._end = len(start + block), chain

    def _packed(self, kind: Kind, steps: int, document: object) -> tuple[bytes, int]:
        body = zstandard.compress(values.pack_exactly(document))
        head = _HEAD.pack(kind, steps, len(body), zlib.crc32(body))
        chain = zlib.crc32(head, self._end[1])
        return head + chain.to_bytes(4, "little") + body, chain

    def _failed(self, error: OSError) -> SnapshotError:
        return SnapshotError(f"Cannot record to {self.path}: {error.strerror}.")

    @property
    def size(self) -> int:
        return self._end[0]

    def append(self, kind: Kind, steps: int, document: object) -> None:
        """It takes the place of whatever an earlier call has left unfinished."""
        block, chain = self._packed(kind, steps, document)
        try:
            self._file.truncate(self._file.seek(self.size))
            rest = memoryview(block)
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise self._failed(error) from error
        self._end = self.size + len(block), chain

    def sync(self) -> None:
        try:
            os.fsync(self._file.fileno())
        except OSError as error:
            raise self._failed(error) from error

    def close(self) -> None:
        self._file.close()


def scan(file: BinaryIO) -> Iterator[Block]:
    """The whole blocks. A file may end at any point, or in zeros, as a crash leaves it."""
    start = file.read(_START.size)
    if len(start) < _START.size or not start.startswith(_MAGIC):
        raise SnapshotError("It is not an envserver recording.")
    if (version := _START.unpack(start)[1]) != VERSION:
        raise SnapshotError(
            f"Its format is version {version}, and this release reads {VERSION}. Upgrade envserver."
        )
    chain, size = zlib.crc32(start), os.fstat(file.fileno()).st_size
    while len(head := file.read(_CHECKED)) == _CHECKED:
        block = Block._make((*_HEAD.unpack_from(head), file.tell()))
        chain = zlib.crc32(head[: _HEAD.size], chain)
        if chain != int.from_bytes(head[_HEAD.size :], "little"):
            if any(head) or any(any(rest) for rest in iter(lambda: file.read(1 << 16), b"")):
                raise _damaged(block)
            return
        if block.offset + block.size > size:
            return
        _body(file, block)
        yield block
        file.seek(block.offset + block.size)


def _damaged(block: Block) -> SnapshotError:
    return SnapshotError(f"It is damaged near byte {block.offset:,}: a checksum is wrong.")


def _body(file: BinaryIO, block: Block) -> bytes:
    file.seek(block.offset)
    if zlib.crc32(body := file.read(block.size)) != block.checksum:
        raise _damaged(block)
    return body


def read(file: BinaryIO, block: Block) -> Any:
    body = _body(file, block)
    try:
        if zstandard.frame_content_size(body) > limits.AUX_BYTES:
            raise SnapshotError("A block is too large.")
        return values.unpack(zstandard.decompress(body), limits.AUX_BYTES)
    except (zstandard.ZstdError, EnvServerError) as error:
        raise SnapshotError(f"It is malformed. {error}") from None
