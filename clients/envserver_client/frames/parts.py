"""A message as its header's bytes and its parts. `parts.c` has the same, and is used if built.

It is a prefix, the size of the header and the number of parts, the header, the size of each part,
and the parts. The prefix and each number have four bytes.
"""

import struct
from collections.abc import Sequence
from io import BytesIO

START = struct.Struct("<4sII")


def join(prefix: bytes, header: bytes, parts: Sequence[bytes | memoryview], /) -> bytes:
    sizes = struct.pack(f"<{len(parts)}I", *map(len, parts))
    return b"".join((START.pack(prefix, len(header), len(parts)), header, sizes, *parts))


def split(
    data: bytes, prefix: bytes, most_header: int, most_parts: int, /
) -> tuple[bytes, list[bytes]] | None:
    """None if it has another prefix, is past a limit, or has not the size that it describes."""
    read = BytesIO(data).read
    found, header_size, count = START.unpack(read(START.size).rjust(START.size))
    ahead = START.size + header_size + 4 * count
    if found != prefix or header_size > most_header or count > most_parts or ahead > len(data):
        return None
    header, sizes = read(header_size), struct.unpack(f"<{count}I", read(4 * count))
    return (header, [*map(read, sizes)]) if ahead + sum(sizes) == len(data) else None
