"""The frame stream against plain lists of frames."""

from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from envserver_client import table as t
from envserver_client.frames import _stream, columns, parts
from envserver_client.frames import stacks as stream
from envserver_client.frames.stacks import Stacks
from envserver_client.pool.layout import Layout
from envserver_client.pool.observations import ObservationCache
from tests.client.runs import at_point, interrupted


def new_stacks(compiled, *shape):
    with patch.object(stream, "_COMPILED", compiled):
        return Stacks.new(*shape)


def new_cache(compiled, count, *shape):
    with patch.object(stream, "_COMPILED", compiled):
        return ObservationCache(Layout([range(count)]), Box(0, 255, shape, np.uint8), *shape, True)


class Sender:
    """Makes up moves, with both encoders, and keeps what they should lead to in plain lists."""

    def __init__(self, random, count, depth, size):
        self.random, self.depth = random, depth
        self.encoders = [new_stacks(compiled, count, depth, size) for compiled in (True, False)]
        self.stacks = [[np.zeros(size, np.uint8)] * depth for _ in range(count)]
        self.final_stacks = np.array(self.stacks)
        self.table, self.final_table = t.new_table(count), t.new_table(count)

    def push(self, listed):
        random, last = self.random, np.array([self.stacks[row][-1] for row in listed])
        frames = random.integers(random.choice([2, 256]), size=last.shape, dtype=np.uint8)
        still = random.random(frames.shape) < random.choice([0, 0.9, 0.99, 1])
        frames[still] = last[still]
        table = random.integers(-(2**63), 2**63, (t.FIELDS, len(listed)))
        table *= random.random(table.shape) < 0.3
        table[t.PADDING] = random.choice([0] * 4 + [t.PAD_REPEAT, t.PAD_ZEROS], len(listed))
        for row, frame, padding in zip(listed, frames, table[t.PADDING], strict=True):
            older = {t.PAD_NONE: self.stacks[row][1:], t.PAD_REPEAT: [frame] * (self.depth - 1)}
            self.stacks[row] = [*older.get(padding, [0 * frame] * (self.depth - 1)), frame]
        self.table[:, listed] = table
        in_c, in_numpy = (each.rings.push(listed, frames, table) for each in self.encoders)
        assert in_c == in_numpy
        return in_c

    def step(self, listed, restarts):
        delta = self.push(listed)
        ended = listed[self.table[t.TERMINATED : t.TRUNCATED + 1, listed].any(0)]
        if not restarts or not len(ended):
            return delta
        self.final_table[:, ended] = self.table[:, ended]
        self.final_stacks[ended] = np.array(self.stacks)[ended]
        return delta + self.push(ended)

    def agrees_with(self, cache):
        ours = self.stacks, self.table, self.final_stacks, self.final_table
        theirs = cache.stacks.read(None), cache.table, cache.endings.stacks, cache.endings.table
        return all(map(np.array_equal, ours, theirs))


@given(
    count=st.integers(1, 5),
    depth=st.integers(1, 5),
    size=st.sampled_from([0, 1, 15, 16, 48, 128, 131, 384, 385, 1100]),
    compiled=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_both_ends_hold_the_last_frames(count, depth, size, compiled, seed):
    random = np.random.default_rng(seed)
    sender, cache = Sender(random, count, depth, size), new_cache(compiled, count, depth, size)
    for _ in range(12):
        listed = np.flatnonzero(random.random(count) < 0.7)
        rows = listed if 0 < len(listed) < count else None
        listed = np.arange(count) if rows is None else rows
        out = np.empty((len(listed), depth, size), np.uint8) if random.random() < 0.7 else None
        places = random.permutation(len(listed)) if random.random() < 0.5 else None
        target = cache.shards[0].expect(rows, out, places)
        for _ in range(random.integers(3)):
            target.prepare()
        assert sender.agrees_with(cache)
        delta = sender.step(listed, random.random() < 0.5)
        for misfit in (delta[:-1], delta + b"\xff"):
            with pytest.raises(ValueError, match="delta"):
                target.apply(misfit)
        assert not target.is_applied()
        for _ in range(random.integers(1, 3)):
            target.apply(delta)
            target.prepare()
        assert sender.agrees_with(cache)
        assert all(np.array_equal(each.read(None), sender.stacks) for each in sender.encoders)
        if out is not None:
            assert np.array_equal(out[t.select(places)], np.array(sender.stacks)[listed])


def test_numpy_takes_a_delta_once_wherever_it_is_interrupted():
    sender, cache = Sender(np.random.default_rng(0), 4, 3, 50), new_cache(False, 4, 3, 50)
    out, points = np.empty((4, 3, 50), np.uint8), 0
    for point in [None, *range(0, 600, 2)]:
        apply = partial(
            cache.shards[0].expect(None, out, None).apply, sender.step(np.arange(4), True)
        )
        if point is None:
            points = at_point(apply, None, None)[1]
        interrupted(apply, point)
        apply()
        assert sender.agrees_with(cache)
        assert np.array_equal(out, sender.stacks)
    assert 20 < points < 600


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


@given(st.integers(1, 30), st.booleans(), st.integers(0, 2**32))
def test_c_reads_the_table_as_numpy_does(count, some, seed):
    random, table = np.random.default_rng(seed), t.new_table(count)
    table[...] = random.integers(-3, 3, table.shape) * (random.random((t.FIELDS, 1)) < 0.5) << 40
    ids = random.permutation(count)[: random.integers(count + 1)] if some else None
    picked, seen = count if ids is None else len(ids), []
    for copy, within in (
        (_stream.copy_results, _stream.all_within),
        (columns.copy_results, columns.all_within),
    ):
        arrays = np.empty((t.FIELDS, picked), int), np.empty((17, picked), bool), np.empty(picked)
        fields = copy(table, ids, *arrays)
        checks = [within(row[::-1], ids, -2 << 40, 2 << 40) for row in table]
        seen.append((fields, checks, [each.tobytes() for each in arrays]))
    assert seen[0] == seen[1]
    with pytest.raises(ValueError, match="shape"):
        _stream.copy_results(table, np.full(picked + 1, count), *arrays)
