"""What is fuzzed. Each target takes bytes, and may raise only envserver's own errors.

Checksums are mended first, or else no input would get past them.
"""

import hashlib
import zlib
from contextlib import suppress
from functools import cache

import numpy as np
from gymnasium import spaces
from gymnasium.spaces import Box

from envserver.atari.batch import AtariBatch
from envserver.atari.plan import make_plan
from envserver.monitoring.meter import Meter
from envserver.worker.session import Session
from envserver.worker.shards import WorkerLimits
from envserver_client import Snapshot, checkpoint
from envserver_client.errors import EnvServerError
from envserver_client.options.reading import check_options
from envserver_client.options.settings import ResetRule
from envserver_client.pool.layout import Layout
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol import values
from envserver_client.protocol.messages import Message, compress, decode, encode
from envserver_client.remote.objects import Objects

OPTIONS = {
    "screen_size": 4,
    "frame_stack": 2,
    "autoreset_mode": "same_step",
    "max_episode_frames": 8,
    "noop_max": 0,
    "info_ram": True,
}
INIT = values.pack({"envs": ["Breakout"], "num_envs": 2, "options": OPTIONS})
ACTIONS = np.array([1, 2], "<i8").tobytes()


class Worker:
    """A worker's session, with no socket."""

    def __init__(self):
        self._session, self._seq = Session(WorkerLimits(False, 1 << 28), Meter()), 0
        self.facts = values.unpack(self.ask("init", INIT).part(0), with_spaces=True)
        self.ask("reset", b"", values.pack({"seeds": [1, 2]}))
        self.states = [bytes(part) for part in self.ask("snapshot", b"").parts]

    def ask(self, op, *parts, **header):
        return self.answer(Message({"op": op, **header}, parts))

    def answer(self, request):
        self._seq += 1
        reply = decode(
            self._session.answer(Message({**request.header, "seq": self._seq}, request.parts))
        )
        assert reply.header.get("error") != "remote", reply.error()  # an exception that is not ours
        return reply


worker = cache(Worker)


def message(data):
    header, parts = decode(data)
    assert [bytes(part) for part in decode(encode({}, parts)).parts] == [bytes(p) for p in parts]
    assert isinstance(header, dict)


def value(data):
    values.unpack(data)


def update(data):
    cache = ObservationCache(Layout([range(2)]), Box(0, 255, (2, 16), np.uint8), 2, 16, True)
    for out in (None, cache.new_stacks(2)):
        shard = cache.shards[0]
        shard.apply(decode(data), shard.expect(None, out, None), None, out, None, Objects(False))


def request(data):
    """Whatever a request does, the worker can be put right and stepped."""
    asked = decode(data)
    if b"init" in data or b"finish" in data:
        return
    worker().answer(asked)
    assert "error" not in worker().ask("rebuild", b"", *worker().states).header
    assert "error" not in worker().ask("step", b"", ACTIONS).header


def state(data):
    """`data` is a document of format 1. If it is accepted, the env must step and save."""
    body = compress(data)
    worker().ask("restore", b"\0\0\0\0", zlib.crc32(body).to_bytes(4, "little") + body)
    worker().ask("step", b"", ACTIONS)
    assert "error" not in worker().ask("snapshot", b"").header


def file(data):
    snapshot, _ = checkpoint.from_bytes(data + hashlib.sha256(data).digest())
    assert checkpoint.from_bytes(checkpoint.to_bytes(snapshot)).snapshot == snapshot


TARGETS = {each.__name__: each for each in (message, value, update, request, state, file)}


def run(name, data):
    """Whether the input was accepted."""
    with suppress(EnvServerError):
        TARGETS[name](data)
        return True
    return False


def format_1_env():
    batch = AtariBatch(make_plan(["Breakout"], check_options(OPTIONS)), range(1), [0])
    batch.reset(0, 1, None, ResetRule.NEW_GAME)
    return batch.save(0)


@cache
def samples(name):
    """Sound inputs, for a fuzzer to damage."""
    served = worker()
    requests = [
        encode({"op": "step", "keep": True}, [b"", ACTIONS]),
        encode({"op": "reset"}, [b"\1\0\0\0", values.pack({"seeds": [2**70], "options": None})]),
        encode({"op": "call"}, [b"", values.pack({"name": "ram", "args": [], "kwargs": {}})]),
        encode({"op": "set_attr", "name": "ram"}, [b"", values.pack([np.zeros(128, "u1")] * 2)]),
        encode({"op": "replay"}, [encode({"op": "step"}, [b"", ACTIONS])]),
    ]
    graph = spaces.GraphInstance(np.eye(2), None, None)
    plain = {"a": (1, -2.5, None), 3: [np.float32(1), np.arange(3), 2**80, graph]}
    served.ask("rebuild", b"", *served.states)
    return {
        "message": requests,
        "request": requests,
        "value": [values.pack(plain), values.pack(np.array([b"x", {}], object)), INIT],
        "update": [
            encode(*served.ask("step", b"", ACTIONS, encoding=encoding))
            for encoding in ("delta", "delta", "stacks", "stacks")
        ],
        "state": [values.pack({"env": format_1_env(), "stack": bytes(2 * 16)})],
        "file": [
            checkpoint.to_bytes(Snapshot((0, 1), (b"ab", b"c"), served.facts["settings"]))[:-32]
        ],
    }[name]
