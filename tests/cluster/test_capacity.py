from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver_client.brokers.calls import Server
from envserver_client.brokers.capacity import Capacity, share_out
from envserver_client.errors import LimitError
from envserver_client.transport.addresses import Address

FIGURES = st.tuples(st.integers(1, 16), st.integers(0, 20), st.integers(1, 20))


def brokers(*figures):
    return [Capacity(Server(Address("127.0.0.1", k)), *each) for k, each in enumerate(figures)]


@pytest.mark.parametrize(
    ("figures", "workers", "shares"),
    [
        ([(8, 0, 32), (24, 0, 96)], 32, [8, 24]),
        ([(8, 8, 32), (8, 0, 32)], 8, [0, 8]),
        ([(8, 4, 32), (8, 0, 32)], 8, [2, 6]),
        ([(64, 0, 2), (2, 0, 16)], 6, [2, 4]),
    ],
)
def test_workers_follow_the_free_cores(figures, workers, shares):
    counts = Counter(server.address.port for server in share_out(brokers(*figures), workers))
    assert [counts[k] for k in range(len(figures))] == shares


@given(st.lists(FIGURES, min_size=1, max_size=5), st.integers(1, 40))
def test_no_worker_would_be_less_crowded_on_another_broker(figures, workers):
    capacities = brokers(*figures)
    if workers > sum(max(0, limit - busy) for _, busy, limit in figures):
        with pytest.raises(LimitError, match="--max-workers"):
            share_out(capacities, workers)
        return
    counts = Counter(share_out(capacities, workers))
    assert counts.total() == workers
    after = [each.with_more(counts[each.server]) for each in capacities]
    for giver in (each for each in after if counts[each.server]):
        assert giver.workers <= giver.max_workers
        for taker in (each for each in after if each.free):
            assert giver.workers / giver.cores <= (taker.workers + 1) / taker.cores
