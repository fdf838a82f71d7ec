"""Nothing may take the client's C decoder out of bounds. sanitize.sh runs these too."""

import numpy as np
import pytest

from envserver_client.frames import _stream, deltas

COUNT, DEPTH, GUARD = 3, 2, 0xA5
PADDING = np.zeros(COUNT, np.int64)
each_size = pytest.mark.parametrize("size", [1, 15, 16, 17, 127, 128, 131, 300])


def decode(delta, size, non_temporal=False, oldest=0):
    """Decode into zeroed frames, check the guard bytes, and return the newest frames."""
    lengths = (DEPTH + 1) * COUNT * size, DEPTH * COUNT * size
    buffers = [np.full(length + 128, GUARD, np.uint8) for length in lengths]
    frames, out = (buffer[:-128] for buffer in buffers)
    frames[:] = 0
    rings = _stream.Rings(frames, np.full(COUNT, oldest, np.int64), DEPTH)
    rings.prepare(None, out, None, non_temporal)
    rings.patch(None, delta, PADDING, out, None)
    assert all((buffer[-128:] == GUARD).all() for buffer in buffers)
    return out.reshape(COUNT, DEPTH, size)[:, -1]


def map_bytes(size):
    return COUNT * -(-size // 128)


@each_size
def test_maps_may_name_blocks_past_the_frame_and_must_match_their_blocks(size):
    rng = np.random.default_rng(size)
    for _ in range(100):
        maps = rng.choice([0, 0x80, 0xFF, rng.integers(256)], map_bytes(size)).astype(np.uint8)
        wanted = len(maps) + 16 * int(np.unpackbits(maps).sum())
        delta = np.concatenate([maps, rng.integers(256, size=wanted + 40, dtype=np.uint8)])
        frames = decode(delta[:wanted].copy(), size, rng.random() < 0.5, rng.integers(2**62))
        assert np.array_equal(frames, deltas.unpack(delta[:wanted], COUNT, size))
        for length in {0, len(maps) - 1, rng.integers(wanted), wanted + 1, wanted + 16} - {wanted}:
            with pytest.raises(ValueError, match="shape"):
                decode(delta[:length].copy(), size)


@pytest.mark.parametrize(
    ("frames", "count", "depth"), [(64, 1, 0), (64, 1, -1), (64, 0, 1), (2, 2, 1)]
)
def test_rings_that_cannot_exist_are_refused(frames, count, depth):
    with pytest.raises(ValueError, match="shape"):
        _stream.Rings(np.zeros(frames, np.uint8), np.zeros(count, np.int64), depth)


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
    rings = _stream.Rings(np.zeros(COUNT * 3 * 16, np.uint8), np.zeros(COUNT, np.int64), DEPTH)
    out, count = np.zeros(stacks * DEPTH * 16, np.uint8), COUNT if rows is None else len(rows)
    for call in (
        lambda: rings.read(rows, out, places, False),
        lambda: rings.prepare(rows, out, places, False),
        lambda: rings.patch(rows, bytes(count), PADDING[:count], out, places),
        lambda: rings.push(rows, bytes(16 * count + 1), PADDING[:count]),
        lambda: rings.push(rows, bytes(16 * count), PADDING[: count - 1]),
    ):
        with pytest.raises(ValueError, match="shape"):
            call()
