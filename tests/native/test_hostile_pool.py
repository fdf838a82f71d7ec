"""No argument may take the core's pool out of bounds. sanitize.sh runs these."""

from unittest.mock import patch

import numpy as np
import pytest

from envserver.atari.core import AWAITED, RESET, STEP, WHOLE
from envserver.factory import ShardFactory
from envserver.native import _core
from envserver_client import table as t
from envserver_client.options.settings import ResetRule
from envserver_client.pool.moves import Reset

N = 3


def ints(*values):
    return np.array(values, np.int64)


def new_shard():
    shard = ShardFactory(["Pong"] * N, {}, 0, False, bool).make(range(N))
    shard.reset(None, Reset([0] * N, None, ResetRule.NEW_GAME))
    return shard


def stacks(count):
    return np.empty((count, 4, 84, 84), np.uint8)


@pytest.mark.parametrize(
    ("ids", "kind", "data", "out"),
    [
        (None, STEP, ints(0, 0), None),
        (None, STEP, ints(0, 0, 6), None),
        (None, STEP, ints(0, 0, -1), None),
        (None, STEP, ints(0, 0, 256), None),
        (None, STEP, np.zeros(N, np.int32), None),
        (None, STEP, np.zeros((N, 1), np.int64), None),
        (None, STEP, None, None),
        (ints(0, N), STEP, ints(0, 0), None),
        (ints(0, -1), STEP, ints(0, 0), None),
        (ints(1, 1), STEP, ints(0, 0), None),
        (ints(0), STEP, ints(0, 0), None),
        (None, STEP, ints(0, 0, 0), stacks(N - 1)),
        (None, STEP, ints(0, 0, 0), stacks(2 * N)[::2]),
        (None, STEP, ints(0, 0, 0), bytes(stacks(N))),
        (None, RESET, bytes(37 * N - 1), None),
        (None, 3, None, None),
        (None, -1, None, None),
    ],
)
def test_a_bad_order_moves_no_env(ids, kind, data, out):
    pool = new_shard().batch.pool
    before = pool.save(None)
    with pytest.raises((ValueError, BufferError)):
        pool.send(7, ids, kind, 0, data, out, AWAITED)
    assert (pool.save(None), pool.counts()[:2]) == (before, (0, 0))


def test_an_env_with_an_order_is_left_alone():
    pool, one = new_shard().batch.pool, ints(1)
    assert pool.send(1, one, STEP, 0, ints(0), None, WHOLE) is False
    for call in (
        lambda: pool.send(2, one, STEP, 0, ints(0), None, WHOLE),
        lambda: pool.save(None),
        lambda: pool.delta(one),
        lambda: pool.set_ram(one, bytes(128)),
        lambda: pool.describe(1),
        lambda: pool.describe(N),
        lambda: pool.serve(1),
    ):
        with pytest.raises((ValueError, IndexError)):
            call()
    assert pool.wait(None) is True
    pool.close()
    with pytest.raises(RuntimeError, match="closed"):
        pool.save(None)


@pytest.mark.parametrize(
    ("place", "change"),
    [
        (0, lambda batch: (batch,)),
        (1, lambda rules: (*rules[:11], 0, *rules[12:])),
        (2, lambda envs: envs[1:]),
        (2, lambda envs: ((bytes([0, 1, 18]), None),) * N),
        (2, lambda envs: ((bytes(2), None),) * N),
        (3, lambda given: (given[0][1:], *given[1:])),
        (3, lambda given: (*given[:2], 5, *given[3:])),
        (3, lambda given: (*given[:2], 0, *given[3:])),
        (4, lambda arrays: (t.new_table(N - 1), *arrays[1:])),
        (4, lambda arrays: (arrays[0].copy(), *arrays[1:])),
        (4, lambda arrays: (arrays[0], np.zeros((N, 127), np.uint8), *arrays[2:])),
        (5, lambda arrays: (*arrays[:3], stacks(N - 1))),
    ],
)
def test_a_pool_whose_parts_do_not_fit_is_refused(place, change):
    with patch.object(_core, "Pool", wraps=_core.Pool) as made:
        new_shard()
    arguments = list(made.call_args.args)
    _core.Pool(*arguments)
    arguments[place] = change(arguments[place])
    with pytest.raises((ValueError, IndexError, TypeError)):
        _core.Pool(*arguments)
