"""Nothing may take the client's C decoder out of bounds. sanitize.sh runs these too."""

from contextlib import suppress

import numpy as np
import pytest

from envserver_client import table as t
from envserver_client.frames import _stream, deltas

COUNT, DEPTH, GUARD = 3, 2, 0xA5


def new_decoder(frames, size, non_temporal=False, oldest=0):
    rings = _stream.Rings(frames, t.new_records(COUNT) + oldest, DEPTH)
    final_stacks = np.zeros((COUNT, DEPTH, size), np.uint8)
    return rings, _stream.Decoder(rings, *map(t.new_table, [COUNT] * 2), final_stacks, non_temporal)


def decode(delta, size, rng):
    """Decode into zeroed frames, check the guard bytes, and return the newest frames."""
    lengths = (DEPTH + 1) * COUNT * size, DEPTH * COUNT * size
    buffers = [np.full(length + 128, GUARD, np.uint8) for length in lengths]
    frames, out = (buffer[:-128] for buffer in buffers)
    frames[:] = 0
    target = new_decoder(frames, size, rng.random() < 0.5, rng.integers(2**62))[1].expect(
        None, out.reshape(COUNT, -1), None
    )
    if rng.random() < 0.5:
        target.prepare()
    target.apply(delta)
    assert all((buffer[-128:] == GUARD).all() for buffer in buffers)
    return out.reshape(COUNT, DEPTH, size)[:, -1]


def wild_entry(size, rng):
    """Its parts fit each other, and name any bytes."""
    parts, length = [], -(-(128 + size) // 512)
    for part in range(5):
        choices = [0, 0x80, 0xFF, *rng.integers(256, size=3)]
        bits = np.unpackbits(rng.choice(choices, length).astype(np.uint8), bitorder="little")
        if part == 3:
            bits[np.unpackbits(parts[2]).sum() :] = 0
            bits[: min(3, np.unpackbits(parts[2]).sum())] = 1
        parts.append(np.packbits(bits, bitorder="little"))
        length = -(-int(bits.sum()) // (8 if part == 2 else 1))
    return b"".join(parts)


@pytest.mark.parametrize("size", [1, 7, 8, 9, 63, 64, 131, 384, 385])
def test_maps_may_name_bytes_past_the_frame_and_must_match_their_values(size):
    rng = np.random.default_rng(size)
    for _ in range(100):
        delta = b"".join(wild_entry(size, rng) for _ in range(COUNT))
        expected = deltas.unpack(delta, np.zeros((COUNT, size), np.uint8))[1]
        assert np.array_equal(decode(delta, size, rng), expected)
        for misfit in (b"", delta[: rng.integers(len(delta))], delta + b"\xff"):
            with pytest.raises(ValueError, match="shape"):
                decode(misfit, size, rng)
        with suppress(ValueError):
            decode(rng.bytes(rng.integers(40)) + delta + wild_entry(size, rng), size, rng)


@pytest.mark.parametrize(
    ("frames", "count", "depth"), [(64, 1, 0), (64, 1, -1), (64, 0, 1), (2, 2, 1)]
)
def test_rings_that_cannot_exist_are_refused(frames, count, depth):
    with pytest.raises(ValueError, match="shape"):
        _stream.Rings(np.zeros(frames, np.uint8), t.new_records(count), depth)


def ints(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize(
    ("rows", "stacks", "places"),
    [
        (ints(3), 3, None),
        (ints(-1), 3, None),
        (None, 2, None),
        (ints(0, 1), 3, ints(0)),
        (ints(0), 3, ints(3)),
        (ints(0), 3, ints(-1)),
    ],
)
def test_rows_and_places_out_of_range_are_refused(rows, stacks, places):
    rings, decoder = new_decoder(np.zeros(COUNT * 3 * 16, np.uint8), 16)
    out, count = np.zeros(stacks * DEPTH * 16, np.uint8), COUNT if rows is None else len(rows)
    for call in (
        lambda: rings.read(rows, out, places, False),
        lambda: decoder.expect(rows, out, places),
        lambda: rings.push(rows, bytes(16 * count + 1), np.zeros((t.FIELDS, count), np.int64)),
        lambda: rings.push(rows, bytes(16 * count), np.zeros((t.FIELDS, count - 1), np.int64)),
    ):
        with pytest.raises(ValueError, match="shape"):
            call()
