"""A client that follows docs/protocol.md, and uses nothing of envserver's."""

import fcntl
import io
import json
import os
import secrets
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import lz4.block
import msgpack
import numpy as np
import zmq

REWARD, TERMINATED, TRUNCATED, PADDING, LIVES, FRAME, PHASE = 0, 1, 2, 3, 6, 8, 12


def message(header, *parts, version=2):
    packed = header if isinstance(header, bytes) else msgpack.packb(header)
    sizes = b"".join(struct.pack("<I", len(part)) for part in parts)
    start = b"ENV" + struct.pack("<BII", version, len(packed), len(parts))
    return start + packed + sizes + b"".join(parts)


def document(value):
    return msgpack.packb(value)


def opening(num_envs, *shards, **more):
    """The content of an `open` for a new pool that is all on one broker."""
    placed = [{"slot": slot, **shard} for slot, shard in enumerate(shards)]
    share = {"slots": len(shards), "hosted_envs": num_envs, "steps": 0}
    return {"num_envs": num_envs, "shards": placed, **share, **more}


def rows(*indices):
    return struct.pack(f"<{len(indices)}I", *indices)


def actions(*numbers):
    return struct.pack(f"<{len(numbers)}q", *numbers)


def read_document(data):
    def extension(code, content):
        value = read_document(content)
        if code == 1:
            return np.frombuffer(value[2], value[0]).reshape(value[1])
        return tuple(value) if code == 3 else value

    return msgpack.unpackb(data, ext_hook=extension)


def inflate(part):
    return lz4.block.decompress(part[4:], uncompressed_size=struct.unpack("<I", part[:4])[0])


def read_entry(delta, frame):
    """An env's column of the table and its new frame, from a stream and its last frame."""

    def bits(count):
        return np.flatnonzero(np.unpackbits(bytearray(delta.read(count)), bitorder="little"))

    places = bits(-(-(128 + len(frame)) // 512))
    for _ in range(2):
        places = [8 * place + bit for place in places for bit in bits(1)]
    given, values = set(bits(-(-len(places) // 8))), []
    for turn in range(len(places)):
        values.append(delta.read(1)[0] if turn in given else values[-3])
    vector = np.concatenate([np.zeros(128, np.uint8), frame])
    vector[places] = values
    return vector[:112].view("<i8"), vector[128:]


class Reply(NamedTuple):
    header: dict
    parts: list

    @classmethod
    def read(cls, data):
        magic, version, size, count = struct.unpack_from("<3sBII", data)
        assert (magic, version) == (b"ENV", 2)
        parts, at = [], 12 + size + 4 * count
        for length in struct.unpack_from(f"<{count}I", data, 12 + size):
            parts.append(data[at : at + length])
            at += length
        assert at == len(data)
        return cls(msgpack.unpackb(data[12 : 12 + size]), parts)

    @property
    def error(self):
        return self.header.get("error")

    @property
    def text(self):
        return self.parts[0].decode()

    @property
    def content(self):
        assert not self.error, self.text
        return read_document(self.parts[0])


def owners_fields(port):
    """The secret of this user's daemon at that port, from the record that the daemon has locked."""
    for path in Path(os.environ["XDG_STATE_HOME"], "envserver").glob("daemon-*.json"):
        with path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                record = json.load(file)
                if record["address"] == f"tcp://127.0.0.1:{port}" and record["secret"]:
                    return {"secret": record["secret"]}
    return {}


class Peer:
    """A connection to a port on loopback. `key` is the content of a client's key file."""

    def __init__(self, port, key=None, **fields):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger, self.socket.rcvtimeo = 0, 60_000
        if key:
            self.socket.curve_publickey = key["public"].encode()
            self.socket.curve_secretkey = key["secret"].encode()
            self.socket.curve_serverkey = key["server"].encode()
        self.socket.connect(f"tcp://127.0.0.1:{port}")
        self.port, self.fields, self.seq = port, {**owners_fields(port), **fields}, 0

    def request(self, op, *parts, **header):
        self.seq += 1
        return message({"op": op, "seq": self.seq, **self.fields, **header}, *parts)

    def exchange(self, data):
        self.socket.send(data)
        return Reply.read(self.socket.recv())

    def ask(self, op, *parts, **header):
        return self.exchange(self.request(op, *parts, **header))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()


class Shard(Peer):
    """A pool of one worker, with the client's copy of its table and stacks."""

    def __init__(self, broker, count, pool=None, generation=0, key=None):
        self.broker, self.count, self.pool = broker, count, pool or secrets.token_hex(16)
        self.id = secrets.token_hex(16)
        content = opening(count, {"worker": self.id, "generation": generation})
        self.opening = broker.request("open", document(content), pool=self.pool)
        (worker,) = broker.exchange(self.opening).content["workers"]
        self.pid = worker["pid"]
        super().__init__(worker["port"], key, worker=self.id)

    def init(self, env_id, **options):
        content = {"envs": [env_id], "num_envs": self.count, "options": options}
        facts = self.ask("init", document(content)).content
        self.table = np.zeros((14, self.count), "<i8")
        self.stacks = np.zeros((self.count, facts["depth"], facts["frame_bytes"]), np.uint8)
        return facts

    def reset(self, seed, **header):
        seeds = list(range(seed, seed + self.count))
        return self.take(self.ask("reset", b"", document({"seeds": seeds}), **header))

    def step(self, *numbers, **header):
        return self.take(self.ask("step", b"", actions(*numbers), **header))

    def take(self, reply, listed=None):
        """Apply a reply. Returns the table, the stacks and the aux after each update."""
        assert not reply.error, reply.text
        whole, seen = reply.header["encoding"] == "stacks", []
        envs = listed or list(range(self.count))
        results = reply.parts[0]
        results = io.BytesIO(inflate(results) if reply.header.get("compressed") else results)
        for update in range(reply.header["updates"]):
            aux = reply.parts[1 + update] and inflate(reply.parts[1 + update])
            if update:
                envs = [env for env in envs if self.table[1:3, env].any()]
            if whole:
                table = np.frombuffer(results.read(14 * 8 * len(envs)), "<i8")
                self.table[:, envs] = table.reshape(14, len(envs))
            for env in envs:
                stack = self.stacks[env]
                if whole:
                    stack.flat = np.frombuffer(results.read(stack.size), np.uint8)
                else:
                    self.table[:, env], new = read_entry(results, stack[-1])
                    older = [stack[1:], [new] * len(stack[1:]), 0 * stack[1:]]
                    stack[:] = np.array([*older[self.table[PADDING, env]], new])
            seen.append((self.table.copy(), self.stacks.copy(), aux and read_document(aux)))
        assert not results.read()
        return seen

    def checksum(self):
        return zlib.crc32(self.table.tobytes() + self.stacks.tobytes())

    def __exit__(self, *_):
        super().__exit__()
        self.broker.ask("close", pool=self.pool)
