"""The frame stream against plain lists of frames."""

from unittest.mock import patch

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from envserver_client import table as t
from envserver_client.errors import LimitError, ProtocolError
from envserver_client.frames import _stream, parts
from envserver_client.frames import stacks as stream
from envserver_client.frames.stacks import Stacks
from envserver_client.pool.layout import Layout
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.messages import decode, encode
from envserver_client.protocol.updates import Update, pack_updates, unpack_update
from envserver_client.remote.objects import Objects


def new_stacks(compiled, *shape):
    with patch.object(stream, "_COMPILED", stream._COMPILED and compiled):
        return Stacks.new(*shape)


def new_cache(compiled, count, *shape):
    with patch.object(stream, "_COMPILED", stream._COMPILED and compiled):
        return ObservationCache(Layout([range(count)]), Box(0, 255, shape, np.uint8), *shape, False)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("delta", [b"", b"\1", b"\0" + bytes(16), b"\3" + bytes(16), bytes(200)])
def test_a_delta_whose_maps_and_blocks_disagree_is_refused(delta, compiled):
    cache = new_cache(compiled, 1, 4, 100)
    reply = decode(encode(*pack_updates([Update(None, t.new_table(1), delta, {})])))
    with pytest.raises((ProtocolError, LimitError)):
        cache.shards[0].apply(reply, None, None, None, False, Objects(False))


@given(
    count=st.integers(1, 5),
    depth=st.integers(1, 5),
    size=st.sampled_from([0, 1, 15, 16, 48, 128, 131, 300]),
    seed=st.integers(0, 2**32),
)
def test_both_ends_hold_the_last_frames(count, depth, size, seed):
    random = np.random.default_rng(seed)
    sender, receiver = (new_stacks(random.random() < 0.6, count, depth, size) for _ in range(2))
    model = [[np.zeros(size, np.uint8)] * depth for _ in range(count)]
    for _ in range(12):
        listed = np.flatnonzero(random.random(count) < 0.7)
        rows = listed if 0 < len(listed) < count else None
        listed = np.arange(count) if rows is None else rows
        frames = random.integers(256, size=(len(listed), size), dtype=np.uint8)
        still = random.random(frames.shape) < random.choice([0, 0.9, 0.99, 1])
        frames[still] = np.array([model[row][-1] for row in listed])[still]
        table = t.new_table(len(listed))
        table[t.PADDING] = random.choice(
            [t.PAD_NONE] * 4 + [t.PAD_REPEAT, t.PAD_ZEROS], len(listed)
        )
        for row, frame, padding in zip(listed, frames, table[t.PADDING], strict=True):
            older = {t.PAD_NONE: model[row][1:], t.PAD_REPEAT: [frame] * (depth - 1)}
            model[row] = [*older.get(padding, [0 * frame] * (depth - 1)), frame]

        sent = Update(rows, table, sender.rings.push(rows, frames, table[t.PADDING]), {})
        reply = decode(encode(*pack_updates([sent])))
        update = Update(rows, *unpack_update(reply, 0, len(listed), receiver, None))
        out = np.empty((len(listed), depth, size), np.uint8) if random.random() < 0.7 else None
        places = random.permutation(len(listed)) if random.random() < 0.5 else None
        before = receiver.read(None)
        for _ in range(random.integers(1, 3)):
            receiver.rings.prepare(update.rows, out, places, random.random() < 0.5)
        assert np.array_equal(receiver.read(None), before)
        receiver.rings.patch(update.rows, update.pixels, update.table[t.PADDING], out, places)
        if out is not None:
            assert np.array_equal(out[t.select(places)], np.array(model)[listed])

        assert np.array_equal(sender.read(None), model)
        assert np.array_equal(receiver.read(None), model)
        assert np.array_equal(receiver.read(listed[::-1].copy()), np.array(model)[listed[::-1]])


@given(
    st.binary(max_size=9),
    st.lists(st.binary(max_size=9), max_size=4),
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 255)), max_size=2),
    st.none() | st.integers(0, 60),
)
def test_c_frames_a_message_as_python_does(header, pieces, damage, cut):
    data = parts.join(b"ENV!", header, pieces)
    assert _stream.join(b"ENV!", header, [*map(memoryview, pieces)]) == data
    assert _stream.split(data, b"ENV!", 9, 4) == (header, pieces)
    damaged = bytearray(data)
    for place, byte in damage:
        damaged[place % len(data)] = byte
    arguments = bytes(damaged[:cut]), b"ENV!", 8, 3
    assert _stream.split(*arguments) == parts.split(*arguments)
