"""The thread that copies the stacks of a large shard, beside the same work in NumPy."""

import numpy as np
import psutil

from envserver_client.frames.rings import Rings
from envserver_client.frames.stacks import Stacks

COUNT, DEPTH, SIZE = 16, 4, 7056


def thread_ids():
    return {thread.id for thread in psutil.Process().threads()}


def test_whatever_follows_a_prepare_sees_it_complete():
    rng = np.random.default_rng(0)
    sender, ours, plain = (Stacks(COUNT, DEPTH, SIZE) for _ in range(3))
    plain.rings = Rings(plain.frames, plain.oldest, DEPTH)
    for turn in range(150):
        frames, marks = rng.integers(2, size=(COUNT, SIZE), dtype="u1"), rng.integers(9, size=COUNT)
        marks[marks > 2] = 0
        delta = sender.rings.push(None, frames, marks)
        outs = np.zeros((2, COUNT, DEPTH, SIZE), np.uint8)
        for stacks, out in zip((ours, plain), outs, strict=True):
            stacks.rings.prepare(None, out, None, turn % 2)
            if turn % 5 == 0:  # as when a reply has whole stacks
                stacks.write(None, sender.read(None))
            else:
                stacks.rings.patch(None, delta, marks, out, None)
            if turn % 7 == 0:
                stacks.rings.close()
        assert np.array_equal(*outs)
        assert np.array_equal(ours.read(None), sender.read(None))


def test_the_thread_ends_with_its_stacks_and_keeps_the_array_until_then():
    before, stacks = thread_ids(), Stacks(COUNT, DEPTH, SIZE)
    stacks.rings.prepare(None, np.empty((COUNT, DEPTH, SIZE), np.uint8), None, False)
    started = thread_ids() - before
    assert started
    del stacks
    for _ in range(100_000):  # the system lists a joined thread for a moment longer
        if not started <= thread_ids():
            break
    assert not started <= thread_ids()
