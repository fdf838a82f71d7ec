"""The server against docs/protocol.md, over raw ZeroMQ."""

import struct

import msgpack
import numpy as np
import pytest

from tests.daemons import is_gone
from tests.protocol import raw
from tests.protocol.raw import Peer, Reply, Shard, actions, document, message, rows

OPTIONS = {"autoreset_mode": "same_step", "max_episode_frames": 90, "info_ram": True}


@pytest.fixture(scope="module")
def broker(daemon):
    with Peer(daemon.port) as peer:
        yield peer


@pytest.fixture(scope="module")
def worker(broker):
    with Shard(broker, 2) as shard:
        assert shard.ask("step", b"", actions(0, 0)).error == "order"
        shard.facts = shard.init("Breakout", **OPTIONS)
        assert shard.ask("step", b"", actions(0, 0)).error == "order"
        shard.reset(0)
        yield shard


def states(worker):
    reply = worker.ask("snapshot", b"")
    assert len(reply.parts) == 2
    return reply.parts


def test_hello_announces_the_terms(broker):
    hello = broker.ask("hello", b"an unknown part", unknown_field=1).content
    assert hello.keys() >= {"version", "cores", "workers", "max_workers", "lease"}
    assert hello["request_bytes"] == 32 << 20


def test_init_describes_the_envs(worker):
    facts = worker.facts
    assert facts["observation_space"] == ["Box", 0, 255, (4, 84, 84), "uint8"]
    assert facts["action_space"] == ["Discrete", 4, 0, "int64"]
    assert (facts["depth"], facts["frame_bytes"]) == (4, 84 * 84)
    assert facts["settings"]["versions"]["ale-py"] == "0.12.1"
    assert len(facts["settings"]["rom_md5"]) == 32


@pytest.mark.parametrize("encoding", ["delta", "stacks"])
def test_a_raw_client_sees_what_the_python_client_sees(worker, connect, encoding):
    envs = connect("Breakout", 2, **OPTIONS)
    ((_, stacks, _),) = worker.reset(5, encoding=encoding)
    assert stacks.tobytes() == envs.reset(seed=5)[0].tobytes()
    endings = 0
    for step in range(40):
        chosen = [step % 4, (step // 3) % 4]
        updates = worker.step(*chosen, encoding=encoding)
        obs, rewards, terminated, truncated, info = envs.step(chosen)
        (table, last, aux), (after, stacks, _) = updates[0], updates[-1]
        assert stacks.tobytes() == obs.tobytes()
        assert table[raw.REWARD].view("<f8").tolist() == rewards.tolist()
        assert table[raw.TERMINATED].tolist() == terminated.tolist()
        assert table[raw.TRUNCATED].tolist() == truncated.tolist()
        assert after[raw.LIVES].tolist() == info["lives"].tolist()
        assert after[raw.FRAME].tolist() == info["frame_number"].tolist()
        assert len(updates) == 1 + truncated.any()
        for env in range(2):
            shown = info["final_info"] if truncated[env] else info
            assert (aux["ram"][env] == shown["ram"][env]).all()
            if truncated[env]:
                assert last[env].tobytes() == info["final_obs"][env].tobytes()
                endings += 1
    assert endings >= 2


def test_rows_move_only_their_envs(worker):
    worker.reset(0)
    before = states(worker)
    worker.take(worker.ask("step", rows(1), actions(1)), [1])
    after = states(worker)
    assert (after[0] == before[0], after[1] == before[1]) == (True, False)
    assert worker.ask("replay").header["checksum"] == worker.checksum()


def test_a_repeat_is_answered_from_the_store_on_any_connection(worker):
    worker.reset(0)
    frames = worker.table[raw.FRAME].copy()
    request = worker.request("step", b"", actions(1, 1))
    first = worker.exchange(request)
    with Peer(worker.port) as other:
        assert worker.exchange(request) == other.exchange(request) == first
    worker.take(first)
    header = {"op": "reset", "seq": worker.seq, "worker": worker.id, "encoding": "stacks"}
    assert worker.exchange(message(header)) == first
    worker.step(0, 0)
    assert (worker.table[raw.FRAME] == frames + 8).all()


def test_requests_in_flight_are_carried_out_once_and_in_order(worker):
    worker.reset(0)
    frames = worker.table[raw.FRAME].copy()
    first, second = (worker.request("step", rows(k), actions(1), behind=k) for k in range(2))
    worker.socket.send(second)  # which is ignored, since the first has not come
    replies = [worker.exchange(each) for each in (first, second, first, second)]
    assert replies[:2] == replies[2:]
    for env in range(2):
        worker.take(replies[env], [env])
    assert (worker.table[raw.FRAME] == frames + 4).all()
    assert worker.ask("step", b"", actions(0, 0), behind=8).error == "protocol"
    assert worker.ask("replay").header["checksum"] == worker.checksum()
    worker.socket.send(first)  # whose reply the worker has dropped by now
    assert worker.ask("replay").header["seq"] == worker.seq


def test_an_overtaken_request_is_ignored(worker):
    late = worker.request("step", b"", actions(1, 1))
    before = states(worker)
    worker.socket.send(late)
    reply = worker.ask("snapshot", b"")
    assert (reply.header["seq"], reply.parts) == (worker.seq, before)


def test_call_and_set_attr(worker):
    assert worker.ask("set_attr", rows(1), document([True]), name="clip_rewards").parts == []
    assert worker.ask("call", b"", document({"name": "clip_rewards"})).content == [False, True]
    worker.ask("set_attr", b"", document([False, False]), name="clip_rewards")


def test_restore_and_its_trial(worker):
    worker.reset(3)
    saved, stacks = states(worker), worker.stacks.copy()
    worker.step(1, 2)
    moved = states(worker)
    assert worker.ask("restore", b"", *saved, trial=True) == ({"seq": worker.seq}, [])
    assert states(worker) == moved
    worker.take(worker.ask("restore", b"", *saved))
    assert (worker.stacks == stacks).all()


def test_the_broker_relays(broker, worker):
    assert broker.exchange(worker.request("snapshot", b"")).parts == states(worker)
    assert broker.ask("snapshot", b"", worker="x" * 32).error == "worker"


def test_recovery_by_the_book(broker):
    with Shard(broker, 2) as old:
        old.init("Pong")
        old.reset(1)
        reply = old.ask("step", b"", actions(2, 3), keep=True)
        old.take(reply)
        journal = [message({"op": "rebuild"}, b"", *reply.parts[2:])]
        for step in range(20):
            journal.append(old.request("step", b"", actions(step % 6, 2)))
            old.take(old.exchange(journal[-1]))
        checksum = old.checksum()
        ((table, stacks, _),) = old.step(4, 5)
        assert broker.exchange(old.opening).content["workers"][0]["pid"] == old.pid
        assert broker.ask("check", of=old.id).content["fate"] is None
        with Shard(broker, 2, old.pool, generation=1) as new:
            assert is_gone(old.pid)
            assert broker.ask("check", of=old.id).content["fate"]
            assert broker.exchange(old.opening).content["workers"][0]["pid"] == new.pid
            new.init("Pong")
            assert new.ask("replay", *journal).header["checksum"] == checksum
            ((new_table, new_stacks, _),) = new.step(4, 5, encoding="stacks")
            assert (new_table == table).all()
            assert (new_stacks == stacks).all()
            assert new.ask("finish").parts == []
            assert new.ask("snapshot", b"").error == "order"
            assert broker.ask("renew", pool=old.pool).content == {"known": True}
    assert is_gone(new.pid)
    assert broker.ask("renew", pool=old.pool).content == {"known": False}


def _start(header_size, parts):
    return b"ENV\x02" + struct.pack("<II", header_size, parts)


MALFORMED = {
    "empty": (b"", "protocol"),
    "foreign": (b"GET / HTTP/1.1\r\n\r\n", "protocol"),
    "cut short": (message({"op": "hello", "seq": 1}, b"abc")[:-1], "protocol"),
    "trailing": (message({"op": "hello", "seq": 1}) + b"x", "protocol"),
    "no sizes": (_start(1, 3) + b"\x80", "protocol"),
    "list header": (message(msgpack.packb([1])), "protocol"),
    "bad msgpack": (message(b"\xc1"), "protocol"),
    "bad utf-8": (message(b"\x81\xa1\xff\x01"), "protocol"),
    "integer key": (message(msgpack.packb({1: 2})), "protocol"),
    "deep header": (message(b"\x91" * 4000 + b"\x01"), "protocol"),
    "long header": (message({"op": "x" * 5000}), "limit"),
    "claimed header": (_start(2**32 - 1, 0), "limit"),
    "many parts": (message({"op": "hello"}, *[b""] * 4097), "limit"),
    "claimed parts": (_start(1, 2**32 - 1) + b"\x80", "limit"),
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_message_is_refused(broker, worker, case):
    data, error = MALFORMED[case]
    before = states(worker)
    for peer in (broker, worker):
        assert peer.exchange(data).header == {"error": error, "seq": 0}
    assert states(worker) == before
    assert broker.ask("hello").content


def test_a_message_is_one_frame(worker):
    before = states(worker)
    worker.socket.send_multipart([worker.request("step", b"", actions(1, 1)), b"", b"x"])
    assert Reply.read(worker.socket.recv()).error == "protocol"
    assert states(worker) == before


def test_an_oversized_request_moves_nothing(worker):
    before = states(worker)
    reply = worker.ask("step", b"", actions(1, 1), bytes(32 << 20))
    assert (reply.error, reply.header["seq"]) == ("limit", worker.seq)
    with Peer(worker.port) as other:
        dropped = other.socket.get_monitor_socket(raw.zmq.EVENT_DISCONNECTED)
        other.socket.send(worker.request("step", b"", actions(1, 1), bytes(64 << 20)))
        assert dropped.poll(60_000)
        other.socket.disable_monitor()
        dropped.close()
    assert states(worker) == before


STEP = b"", actions(1, 1)
HUGE = msgpack.ExtType(4, document(hex(16**5000)))
DEEP = b"\x81\xa5seeds\x92\x01" + b"\x91" * 1000 + b"\x01"
BAD_REQUESTS = {
    "another's id": ("step", STEP, {"worker": "x" * 32}, "worker"),
    "no id": ("step", STEP, {"worker": None}, "worker"),
    "seq 0": ("step", STEP, {"seq": 0}, "protocol"),
    "seq as text": ("step", STEP, {"seq": "9"}, "protocol"),
    "seq as float": ("step", STEP, {"seq": 1e9}, "protocol"),
    "unknown op": ("jump", STEP, {}, "protocol"),
    "op as list": (["step"], STEP, {}, "protocol"),
    "no parts": ("step", (), {}, "protocol"),
    "few actions": ("step", (b"", actions(1)), {}, "argument"),
    "action too high": ("step", (b"", actions(1, 4)), {}, "argument"),
    "negative action": ("step", (b"", actions(1, -1)), {}, "argument"),
    "ragged rows": ("step", (b"\0\0\0", actions(1)), {}, "protocol"),
    "row too high": ("step", (rows(2), actions(1)), {}, "argument"),
    "row twice": ("step", (rows(1, 1), actions(1, 1)), {}, "argument"),
    "falling rows": ("step", (rows(1, 0), actions(1, 1)), {}, "argument"),
    "few seeds": ("reset", (b"", document({"seeds": [1]})), {}, "argument"),
    "negative seed": ("reset", (b"", document({"seeds": [1, -1]})), {}, "argument"),
    "seed as bool": ("reset", (b"", document({"seeds": [1, True]})), {}, "type"),
    "endless seed": ("reset", (b"", document({"seeds": [1, HUGE]})), {}, "protocol"),
    "deep seed": ("reset", (b"", DEEP), {}, "protocol type"),
    "no map": ("reset", (b"", document([])), {}, "protocol"),
    "unknown type": ("reset", (b"", document(msgpack.ExtType(99, b"\x01"))), {}, "protocol"),
    "no attribute": ("call", (b"", document({"name": "nope"})), {}, "attribute"),
    "bad value": ("set_attr", (b"", document([True, 3])), {"name": "clip_rewards"}, "type"),
    "junk states": ("restore", (b"", b"junk", b"junk"), {}, "snapshot"),
    "few states": ("restore", (b"",), {}, "argument"),
    "nested replay": ("replay", (message({"op": "replay"}),), {}, "protocol"),
    "unknown game": ("init", (document({"envs": ["Pnog"], "num_envs": 2}),), {}, "argument"),
}


@pytest.mark.parametrize("case", BAD_REQUESTS)
def test_a_bad_request_moves_nothing(worker, case):
    op, parts, header, errors = BAD_REQUESTS[case]
    before = states(worker)
    reply = worker.ask(op, *parts, **header)
    assert reply.error in errors.split(), reply
    assert reply.text
    assert states(worker) == before


def test_one_bad_state_restores_none(worker):
    worker.reset(8)
    saved = states(worker)
    worker.step(1, 1)
    before = states(worker)
    assert worker.ask("restore", b"", saved[0], saved[1][:-1]).error == "snapshot"
    assert states(worker) == before


SHARD = {"worker": "w" * 16, "slot": 0}
BAD_OPENS = {
    "no shards": ({"num_envs": 1, "shards": []}, "protocol"),
    "no envs": ({"num_envs": 0, "shards": [SHARD]}, "argument"),
    "endless envs": ({"num_envs": HUGE, "shards": [SHARD]}, "protocol"),
    "short id": ({"num_envs": 1, "shards": [{**SHARD, "worker": "w"}]}, "protocol"),
    "id twice": ({"num_envs": 2, "shards": [SHARD, {**SHARD, "first": 1}]}, "protocol"),
    "past the end": ({"num_envs": 2, "shards": [{**SHARD, "count": 3}]}, "limit"),
    "pickle": (msgpack.ExtType(8, b"N."), "access"),
    "space": (msgpack.ExtType(5, document(["MultiBinary", 1])), "protocol"),
}


@pytest.mark.parametrize("case", BAD_OPENS)
def test_a_bad_open_starts_nothing(broker, case):
    content, error = BAD_OPENS[case]
    before = len(broker.ask("status").content["pools"])
    assert broker.ask("open", document(content), pool="p" * 32).error == error
    assert len(broker.ask("status").content["pools"]) == before


def test_the_broker_refuses_what_it_does_not_know(broker):
    assert broker.ask("step", *STEP).error == "protocol"
    assert broker.ask("close", pool=7).error == "protocol"


def test_other_envs_report_their_infos(broker):
    with Shard(broker, 1) as shard:
        assert shard.init("Pendulum-v1")["frame_bytes"] == 12
        shard.reset(0)
        torque = msgpack.ExtType(1, document(["<f4", [1, 1], struct.pack("<f", 0.5)]))
        ((table, stacks, aux),) = shard.take(shard.ask("step", b"", document(torque)))
    assert aux == {"infos": [{}]}
    assert table[raw.REWARD].view("<f8")[0] < 0
    assert np.hypot(*stacks[0, 0].view("<f4")[:2]) == pytest.approx(1)
