"""Past each limit there is a refusal that names it, from processes that have little memory."""

import struct
import subprocess
import zlib

import lz4.block
import msgpack
import psutil
import pytest

import envserver
from envserver_client.errors import LimitError
from tests.daemons import Daemon
from tests.protocol.raw import Peer, Shard, actions, document, opening

HEADROOM = 300 << 20


def cap(pid):
    process = psutil.Process(pid)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + HEADROOM,) * 2)


@pytest.fixture(scope="module")
def small():
    flags = "--max-workers", 2, "--max-pool-memory", 2000, "--lease", 600
    with Daemon(*flags, stderr=subprocess.DEVNULL) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def worker(small):
    with Peer(small.port) as broker, Shard(broker, 1) as shard:
        shard.init("Pong")
        shard.reset(0)
        cap(shard.pid)
        yield shard


@pytest.fixture(autouse=True)
def _still_serves(worker):
    before = worker.ask("snapshot", b"").parts
    yield
    assert worker.ask("snapshot", b"").parts == before
    worker.step(1)
    assert len(worker.broker.ask("status").content["pools"]) == 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"num_envs": 65_537}, "num_envs must be at most 65536"),
        ({"num_workers": 4097}, "num_workers must be at most 4096"),
        ({"num_envs": 2, "num_workers": 2, "timeout": 2}, "room for 1 more workers.*--max-workers"),
        ({"num_envs": 60_000, "num_workers": 1}, "2000 MiB.*--max-pool-memory"),
        ({"name": "x" * 201}, "200 characters"),
    ],
)
def test_a_client_is_told_the_limit(small, options, words):
    with pytest.raises(LimitError, match=words):
        envserver.connect(small.address, "Pong", **options)


LARGEST = {"screen_size": 1024, "frame_stack": 64, "obs_type": "rgb"}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"num_envs": 2**40}, "num_envs must be at most 65536"),
        ({"num_envs": 65_536}, "--max-pool-memory"),
        ({"num_envs": 4, "options": LARGEST}, "--max-pool-memory"),
        ({"num_envs": 3, "options": LARGEST}, "too little memory"),
        ({"num_envs": 60_000, "envs": ["Pong-v0"]}, "--max-pool-memory"),
        ({"envs": ["x" * 201]}, "200 characters"),
        ({"options": {"frame_stack": 65}}, "frame_stack must be at most 64"),
        ({"options": {"screen_size": [84, 1025]}}, "screen_size must be at most 1024"),
        ({"options": {"frame_skip": 1001}}, "frame_skip must be at most 1000"),
        ({"options": {"noop_max": 10_001}}, "noop_max must be at most 10000"),
    ],
)
def test_a_worker_holds_an_init_to_the_limits(worker, content, words):
    reply = worker.ask("init", document({"envs": ["Pong"], "num_envs": 1, **content}))
    assert (reply.error, words in reply.text) == ("limit", True), reply


def empty_maps(size):
    """A document that would cost seventy times its size."""
    run = b"\xdc\xff\xff" + b"\x80" * 0xFFFF
    return b"\xdc" + struct.pack(">H", size // len(run)) + run * (size // len(run))


def false_lengths(size):
    """A thousand nested arrays, each of which claims nearly an item for every byte."""
    return ((b"\xdd" + struct.pack(">I", size - 9)) * 1000).ljust(size, b"\0")


def nested_copies(size):
    content = document([bytes(size)])
    for _ in range(30):
        content = document([msgpack.ExtType(3, content)])
    return content


def state(body):
    return struct.pack("<I", zlib.crc32(body)) + body


@pytest.mark.parametrize(
    ("op", "part", "words"),
    [
        ("reset", lambda: bytes((16 << 20) + 1), "past the limit of 16777216"),
        ("reset", lambda: empty_maps(16 << 20), "past the limit of 1048576 items"),
        ("reset", lambda: false_lengths(1 << 20), "OutOfData"),
        ("reset", lambda: nested_copies(15 << 20), "past the limit of 1048576 items"),
        ("restore", lambda: state(b"\xff\xff\xff\x7f" + bytes(9 << 20)), "would decompress to"),
        ("restore", lambda: state(b"\0\0\0\x01\0"), "too short for its size"),
        ("restore", lambda: state(lz4.block.compress(empty_maps(16 << 20))), "items"),
        ("step", lambda: actions(0) * (4 << 20), "past the limit of 33554432"),
    ],
)
def test_a_small_request_cannot_claim_much_memory(worker, op, part, words):
    assert words in worker.ask(op, b"", part()).text


def test_the_broker_holds_an_open_to_the_limits(worker):
    cap(worker.broker.ask("status").content["pid"])
    shards = [{"worker": f"{first:016}", "first": first, "count": 1} for first in range(2)]
    for part, words in (
        (document(opening(2, *shards)), "--max-workers"),
        (document(opening(65_537, *shards)), "at most 65536"),
        (document(opening(2, *shards, name="x" * 201)), "200 characters"),
        (bytes((1 << 20) + 1), "past the limit of 1048576"),
        (empty_maps(1 << 20), "past the limit of 65536 items"),
        (false_lengths(1 << 16), "OutOfData"),
    ):
        assert words in worker.broker.ask("open", part, pool="p" * 32).text
