"""No delta may take the client's C decoder out of bounds. sanitize.sh runs these too.

The client checks a delta before it decodes it. These tests skip that check, so that the decoder is
safe on its own.
"""

import numpy as np
import pytest

from envserver_client.protocol import _stream, deltas

COUNT, DEPTH, GUARD = 3, 2, 0xA5
each_size = pytest.mark.parametrize("size", [1, 15, 16, 17, 127, 128, 131, 300])


def advance(delta, size, past_cache=False):
    """Decode into zeroed frames, check the guard bytes, and return the newest frames."""
    length = DEPTH * COUNT * size
    ring, out = buffers = [np.full(length + 128, GUARD, np.uint8) for _ in range(2)]
    ring[:length] = 0
    _stream.advance(ring[:length], DEPTH, COUNT, 0, delta, out[:length], past_cache)
    assert all((buffer[length:] == GUARD).all() for buffer in buffers)
    return out[:length].reshape(COUNT, DEPTH, size)[:, -1]


def map_bytes(size):
    return COUNT * -(-size // 128)


@each_size
def test_maps_may_name_blocks_that_are_missing_or_past_the_frame(size):
    rng = np.random.default_rng(size)
    for _ in range(100):
        maps = rng.choice([0, 0x80, 0xFF, rng.integers(256)], map_bytes(size)).astype(np.uint8)
        wanted = 16 * int(np.unpackbits(maps).sum())
        blocks = rng.integers(256, size=rng.integers(wanted + 40), dtype=np.uint8)
        frames = advance(np.concatenate([maps, blocks]), size, rng.random() < 0.5)

        whole = blocks[: len(blocks) // 16 * 16][:wanted]
        repaired = np.concatenate([maps, whole, np.zeros(wanted - len(whole), np.uint8)])
        assert np.array_equal(frames, deltas.unpack(repaired, COUNT, size))


@each_size
def test_a_delta_shorter_than_its_maps_is_refused(size):
    for length in range(map_bytes(size)):
        with pytest.raises(ValueError, match="shape"):
            advance(np.full(length, 0xFF, np.uint8), size)


@pytest.mark.parametrize(
    ("depth", "count", "oldest", "out_bytes"),
    [(0, 1, 0, 64), (1, 0, 0, 64), (-1, 1, 0, 64), (1, -1, 0, 64), (1, 1, -1, 64), (1, 1, 0, 63)],
)
def test_shapes_that_do_not_fit_are_refused(depth, count, oldest, out_bytes):
    with pytest.raises(ValueError, match="shape"):
        _stream.advance(bytearray(64), depth, count, oldest, b"\0", bytearray(out_bytes), False)
