"""ALE's screenshots: PNG files in which each pixel is two wide."""

import struct
import zlib
from pathlib import Path

from envserver.engines.base import Bytes

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_BITS, _TRUE_COLOUR = 8, 2


def save_screenshot(screen: Bytes, path: str) -> None:
    wide = screen.repeat(2, axis=1)
    header = struct.pack(">IIBB3x", wide.shape[1], len(wide), _BITS, _TRUE_COLOUR)
    pixels = zlib.compress(b"".join(b"\0" + row.tobytes() for row in wide))
    chunks = b"IHDR" + header, b"IDAT" + pixels, b"IEND"
    framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
    Path(path).write_bytes(_SIGNATURE + b"".join(framed))
