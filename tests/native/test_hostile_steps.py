"""No argument may take the core's stepper or its threads out of bounds. sanitize.sh runs these."""

import numpy as np
import pytest

from envserver.factory import ShardFactory
from envserver.native import _core
from envserver_client import table as t

N = 3


def ints(*values):
    return np.array(values, np.int64)


@pytest.fixture
def shard():
    shard = ShardFactory(["Pong"] * N, {}, 0, False, lambda estimate: None).make(range(N))
    shard.reset(None, [0] * N, None, False)
    return shard


def threads_of(shard, **changes):
    arguments = {
        "shards": ((shard.stepper, shard.stacks.frames, shard.stacks.oldest),),
        "num_envs": N,
        "depth": 4,
        "table": shard.batch.table.copy(),
        "ram": None,
    }
    return _core.Threads(*{**arguments, **changes}.values(), True, False)


def test_the_core_and_the_protocol_agree_on_the_table():
    assert {name: getattr(t, name) for name in _core.TABLE_FIELDS} == _core.TABLE_FIELDS
    assert sorted(_core.TABLE_FIELDS.values()) == list(range(t.FIELDS))


BAD_STEPS = [
    (None, ints(0, 0)),
    (None, ints(0, 0, 6)),
    (None, ints(0, 0, -1)),
    (None, ints(0, 0, 256)),
    (ints(0, N), ints(0, 0)),
    (ints(0, -1), ints(0, 0)),
    (ints(0), ints(0, 0)),
]


@pytest.mark.parametrize(("rows", "actions"), BAD_STEPS)
def test_a_bad_step_moves_no_env(shard, rows, actions):
    before, threads = shard.snapshot(None), threads_of(shard)
    with pytest.raises(ValueError, match="out of range"):
        shard.stepper.step(rows, actions)
    with pytest.raises(ValueError, match="out of range"):
        threads.send_steps(0, rows, actions, None, None)
    assert not threads.step_all(actions, np.empty((N, 4, 84, 84), np.uint8))
    assert (shard.snapshot(None), threads.steps_sent()) == (before, 0)


def test_stacks_must_fit_and_a_queue_cannot_overflow(shard):
    threads, small = threads_of(shard), np.empty((N - 1, 4, 84, 84), np.uint8)
    assert not threads.step_all(ints(0, 0, 0), small)
    for places in (None, ints(0, 1, 2), ints(0, 1)):
        with pytest.raises(ValueError, match="out of range"):
            threads.send_steps(0, None, ints(0, 0, 0), small, places)
    with pytest.raises(IndexError):
        threads.send_task(1)
    threads.send_steps(0, None, ints(0, 0, 0), None, None)
    with pytest.raises(RuntimeError, match="under way"):
        threads.send_steps(0, None, ints(0, 0, 0), None, None)


@pytest.mark.parametrize(
    "changes",
    [
        {"shards": ()},
        {"num_envs": N + 1},
        {"num_envs": N + 1, "table": t.new_table(N + 1)},
        {"num_envs": N - 1, "table": t.new_table(N - 1)},
        {"depth": 5},
        {"depth": 0},
        {"ram": np.zeros((N, 127), np.uint8)},
    ],
)
def test_arrays_that_do_not_fit_are_refused(shard, changes):
    with pytest.raises(ValueError, match=r"does not fit|needs a shard|add up"):
        threads_of(shard, **changes)
