"""A delta: for each of some envs, an entry with its results and the changes to its frame.

An entry describes a vector: the env's column of the table, padded to 128 bytes, and then its new
frame. It names the bytes that differ from a column of zeros and the last frame, in five parts:

1. A bit for each chunk of 64 bytes, set if any of them differs.
2. For each such chunk, a byte with a bit for each of its words.
3. For each such word, a byte with a bit for each of its bytes.
4. For each such byte, a bit that is set if its value is given. Otherwise it repeats the value of
   the third such byte before it, which suits both gray and RGB. The first three are always given.
5. The values that are given.

`deltas.h` has the same in C.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from envserver_client.table import FIELDS, Flags, Ints

Bytes = NDArray[np.uint8]

_FRAME_AT = 128
_SPAN = 512  # what a byte of the first part covers
_LAG = 3
_FIELD = np.dtype("<i8")


def _bits(maps: bytes) -> Flags:
    return np.unpackbits(np.frombuffer(maps, np.uint8), bitorder="little").view(bool)


def _pack_bits(flags: Flags) -> Bytes:
    return np.packbits(flags, axis=-1, bitorder="little")


def pack(table: Ints, last: Bytes, frames: Bytes) -> bytes:
    """The frames are `(envs, size)`."""
    count, size = frames.shape
    vectors = np.zeros((count, -(-(_FRAME_AT + size) // _SPAN) * _SPAN), np.uint8)
    vectors.view(_FIELD)[:, :FIELDS], vectors[:, _FRAME_AT : _FRAME_AT + size] = table.T, frames
    differs = vectors != 0
    differs[:, _FRAME_AT : _FRAME_AT + size] = frames != last
    byte_maps = _pack_bits(differs)
    word_maps = _pack_bits(byte_maps != 0)
    chunk_maps, pieces = _pack_bits(word_maps != 0), []
    for env, (words, changed) in enumerate(zip(word_maps, byte_maps, strict=True)):
        pieces += [chunk_maps[env], words[words != 0], changed[changed != 0]]
        pieces += _without_repeats(vectors[env][differs[env]])
    return b"".join(pieces)


def _without_repeats(values: Bytes) -> tuple[Bytes, Bytes]:
    given = np.ones(len(values), bool)
    given[_LAG:] = values[_LAG:] != values[:-_LAG]
    return _pack_bits(given), values[given]


def unpack(delta: bytes, last: Bytes) -> tuple[Ints, Bytes, bytes]:
    """The table and the frames of as many envs as `last` has, and the rest of the delta."""
    count, size = last.shape
    spans = -(-(_FRAME_AT + size) // _SPAN)
    parts, counts, rest = _split(delta, count, spans)
    chunks, words, changed, given, values = parts
    places = np.flatnonzero(_bits(chunks))
    for maps in words, changed:
        bits = np.flatnonzero(_bits(maps))
        places = places[bits >> 3] << 3 | bits & 7
    vectors = np.zeros((count, spans * _SPAN), np.uint8)
    vectors[:, _FRAME_AT : _FRAME_AT + size] = last
    vectors.reshape(-1)[places] = _with_repeats(_bits(given), counts, values)
    return vectors.view(_FIELD)[:, :FIELDS].T, vectors[:, _FRAME_AT : _FRAME_AT + size], rest


def _split(delta: bytes, count: int, spans: int) -> tuple[list[bytes], list[int], bytes]:
    """Each part of so many entries joined, and for each entry its changed bytes and unused bits."""

    def bits_in(start: int, stop: int) -> int:
        return int.from_bytes(delta[start:stop], "little").bit_count()

    pieces, start = [], 0
    counts: list[int] = []
    for _ in range(count):
        words = start + spans
        changed = words + bits_in(start, words)
        given = changed + bits_in(words, changed)
        values = given + -(-(total := bits_in(changed, given)) // 8)
        end = values + bits_in(given, values)
        pieces += [delta[a:b] for a, b in pairwise((start, words, changed, given, values, end))]
        counts += total, -total % 8
        start = end
    if start > len(delta):
        raise ValueError("the delta is cut short")
    return [b"".join(pieces[part::5]) for part in range(5)], counts, delta[start:]


def _with_repeats(bits: Flags, counts: list[int], values: bytes) -> Bytes:
    given = bits[np.repeat(np.arange(len(counts)) % 2 == 0, counts)]
    sources = np.zeros(-(-len(given) // _LAG) * _LAG, np.intp)
    sources[: len(given)][given] = np.arange(1, len(values) + 1)
    sources = np.maximum.accumulate(sources.reshape(-1, _LAG)).reshape(-1)[: len(given)]
    filled: Bytes = np.frombuffer(b"\0" + values, np.uint8)[sources]
    return filled
