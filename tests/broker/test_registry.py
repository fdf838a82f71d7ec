"""The broker's pools, with real workers but with the time as an argument and no request loop."""

import pytest

from envserver.broker.config import Config
from envserver.broker.ports import Ports
from envserver.broker.registry import PoolRegistry
from envserver.broker.requests import read_pool, read_shards
from envserver.broker.status import pool_status
from envserver.broker.supervisor import Supervisor
from envserver.monitoring import meter as m
from envserver.monitoring.history import History
from envserver_client.errors import EnvServerError, LimitError
from envserver_client.transport.addresses import Address
from tests.daemons import is_gone
from tests.protocol.raw import opening

LEASE = 60


@pytest.fixture
def registry():
    ports = Ports(Address("127.0.0.1", 0), 2, strict=False)
    config = Config(max_workers=2, lease=LEASE).resolved()
    registry = PoolRegistry(Supervisor(config, ports, "operator"), config, History(), 0)
    yield registry
    for token in list(registry.pools):
        registry.close(token, 1000)
    ports.close()


def shard(letter, first=0, count=1, generation=0):
    return {"worker": letter * 16, "first": first, "count": count, "generation": generation}


def content(*shards, **pool):
    return opening(4, *shards, **pool)


def test_a_pool_ends_with_its_lease(registry):
    (silent,) = registry.open("silent", content(shard("a")), 0)
    (renewed,) = registry.open("renewed", content(shard("b")), 0)
    assert registry.renew("renewed", 30)
    registry.tick(LEASE)
    assert list(registry.pools) == ["silent", "renewed"]
    registry.tick(LEASE + 1)
    assert (list(registry.pools), list(registry.shards)) == (["renewed"], [renewed.id])
    assert (is_gone(silent.pid), is_gone(renewed.pid)) == (True, False)
    assert not registry.renew("silent", LEASE + 2)


def test_only_a_newer_generation_replaces_a_worker(registry):
    (first,) = registry.open("pool", content(shard("a")), 0)
    assert registry.open("pool", content(shard("a")), 1) == [first]
    registry.shards[first.id].meter.values[m.STEPS] = 7
    (second,) = registry.open("pool", content(shard("b", generation=1)), 2)
    assert is_gone(first.pid)
    assert registry.open("pool", content(shard("a")), 50) == [second]
    registry.tick(50 + LEASE)  # each open has renewed the lease
    status = pool_status(registry.pools["pool"], 110, with_history=False)
    assert (status["steps"], status["age"], status["workers"][0]["restarts"]) == (
        7,
        pytest.approx(110),
        1,
    )
    registry.close("pool", 110)
    assert registry.closed_steps == 7


def test_a_pool_that_does_not_fit_leaves_nothing(registry):
    with pytest.raises(LimitError, match="room for 2 more workers of 2"):
        registry.open("pool", content(shard("a"), shard("b", 1), shard("c", 2)), 0)
    assert (registry.pools, registry.shards, registry.renew("pool", 1)) == ({}, {}, False)


def test_progress_is_of_this_machines_share_and_waiting_never_falls(registry):
    (worker,) = registry.open("pool", content(shard("a"), total_steps=4000), 0)
    pool, figures = registry.pools["pool"], registry.shards[worker.id].meter.values
    figures[m.STEPS], figures[m.EMULATING] = 250, 4
    registry.tick(10)
    status = pool_status(pool, 10, with_history=False)
    assert (status["progress"], status["seconds"]["waiting"]) == (0.25, 6)
    assert status["seconds_left"] == pytest.approx(30)
    figures[m.EMULATING] = 9
    assert pool_status(pool, 11, with_history=False)["seconds"]["waiting"] == 6


def test_an_open_has_defaults():
    assert read_pool({"num_envs": 4}) == ("", "", 4, None, None)
    assert read_shards(content({"worker": "a" * 16}), 4) == [(range(4), "a" * 16, 0, 0)]


@pytest.mark.parametrize(
    ("shards", "words"),
    [
        ([], "needs shards"),
        ([shard("a"), shard("b")], "its own first env"),
        ([shard("a"), shard("a", 1)], "and worker id"),
        ([shard("a", 4)], "first must be at most 3"),
        ([shard("a", 2, 3)], "count must be at most 2"),
        ([{"worker": "short"}], "16 to 64 characters"),
    ],
)
def test_bad_shards_are_refused(shards, words):
    with pytest.raises(EnvServerError, match=words):
        read_shards(content(*shards), 4)
