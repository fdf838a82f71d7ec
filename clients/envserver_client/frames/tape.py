"""Each env's frames, one after another on a *tape*. A stack is the `depth` frames before a place.

A tape is cut into chunks of `CHUNK` frames, and a chunk is a record for each. A record is the byte
`WHOLE` and the frame. Or it is `CHANGES`, a bit for each whole word of 8 bytes, lowest bit first,
the words whose bits are set, and any bytes after the last whole word. The other words are as in
the frame before. A chunk starts with a whole frame, which tells it from one that zstd has packed.

Both functions take the same arrays:

- `latest` has each env's last `depth` frames, with frame `n` at `n % depth`.
- `open_chunks` has room for each env's unfinished chunk.
- `heads` has each env's count of frames, and of the bytes in that chunk.
- `chunks` has the finished ones, under the key `number * envs + env`.

tape.c does the same faster.
"""

from itertools import product

import numpy as np
import zstandard

from envserver_client.frames.deltas import Bytes
from envserver_client.table import Ints

CHUNK = 24
"""Longer chunks are smaller, but a sample must unpack the whole of one."""
_WORD, _WHOLE, _CHANGES = 8, 0, 1


def push_stacks(
    latest: Bytes,
    open_chunks: Bytes,
    heads: Ints,
    chunks: dict[int, bytes],
    depth: int,
    size: int,
    ids: Ints,
    ends: Ints,
    shifts: Bytes,
    /,
    *batches: Bytes,
) -> list[int]:
    """Append the fewest frames that make each tape end with its stack.

    There are one or two `batches` of stacks. Each has a row in `shifts` for how many frames were
    appended, and one in `ends` for the tapes' new lengths. Returns the new chunks' keys.
    """
    closed = []
    for (row, env), (side, batch) in product(enumerate(ids.tolist()), enumerate(batches)):
        stack = np.frombuffer(batch, np.uint8).reshape(len(ids), depth, size)[row]
        count, used = heads[env].tolist()
        old = np.roll(latest[env], -count, 0)
        fits = (n for n in range(depth if count else 0) if (old[n:] == stack[: depth - n]).all())
        shifts[side, row] = shift = next(fits, depth)
        for frame in stack[depth - shift :]:
            record = _record(frame, latest[env, (count - 1) % depth] if count % CHUNK else None)
            open_chunks[env, used : used + len(record)] = record
            used += len(record)
            if count % CHUNK == CHUNK - 1:
                closed.append(count // CHUNK * len(heads) + env)
                chunks[closed[-1]], used = open_chunks[env, :used].tobytes(), 0
            count += 1
            latest[env, (count - 1) % depth], heads[env] = frame, (count, used)
        ends[side, row] = count
    return closed


def _record(frame: Bytes, before: Bytes | None) -> Bytes:
    edge = len(frame) // _WORD * _WORD
    if before is not None:
        words = frame[:edge].reshape(-1, _WORD)
        changed = (words != before[:edge].reshape(-1, _WORD)).any(1)
        parts = np.packbits(changed, bitorder="little"), words[changed].ravel(), frame[edge:]
        if sum(map(len, parts)) < len(frame):
            return np.concatenate([np.full(1, _CHANGES, np.uint8), *parts])
    return np.concatenate([np.full(1, _WHOLE, np.uint8), frame])


def read_stacks(
    latest: Bytes,
    open_chunks: Bytes,
    heads: Ints,
    chunks: dict[int, bytes],
    depth: int,
    size: int,
    zstd: tuple[int, ...],
    ids: Ints,
    first_ends: Ints,
    second_ends: Ints,
    firsts: Bytes,
    seconds: Bytes,
    /,
) -> None:
    """Two stacks from each env's tape. `zstd` has the addresses of the functions that C calls."""
    for row, env in enumerate(ids.tolist()):
        count, used = heads[env].tolist()
        unpacked: dict[int, list[Bytes]] = {}
        for end, out in (int(first_ends[row]), firsts), (int(second_ends[row]), seconds):
            stack = np.frombuffer(out, np.uint8).reshape(len(ids), depth, size)[row]
            for layer, frame in enumerate(range(end - depth, end)):
                number, place = divmod(frame, CHUNK)
                if number not in unpacked:
                    is_open = number == count // CHUNK
                    chunk = (
                        open_chunks[env, :used] if is_open else chunks[number * len(heads) + env]
                    )
                    unpacked[number] = _frames(bytes(chunk), size)
                stack[layer] = unpacked[number][place]


def _frames(chunk: bytes, size: int) -> list[Bytes]:
    data = np.frombuffer(chunk if chunk[0] == _WHOLE else zstandard.decompress(chunk), np.uint8)
    frames: list[Bytes] = []
    words, rest = divmod(size, _WORD)
    while len(data):
        if data[0] == _WHOLE:
            frame, data = data[1 : 1 + size], data[1 + size :]
        else:
            frame, start = frames[-1].copy(), 1 + -(-words // 8)
            changed = np.unpackbits(data[1:start], count=words, bitorder="little").view(bool)
            end = start + _WORD * np.count_nonzero(changed)
            frame[: size - rest].reshape(-1, _WORD)[changed] = data[start:end].reshape(-1, _WORD)
            frame[size - rest :], data = data[end : end + rest], data[end + rest :]
        frames.append(frame)
    return frames
