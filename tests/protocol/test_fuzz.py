"""Damaged input may be refused, but only with one of envserver's own errors."""

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays, scalar_dtypes

from envserver_client.protocol import values
from envserver_client.protocol.messages import decode, encode
from envserver_client.protocol.states import pack_state, unpack_state
from tests.protocol import targets

edits = st.lists(
    st.tuples(st.integers(0, 1 << 20), st.integers(0, 3), st.binary(max_size=3), st.booleans()),
    min_size=1,
    max_size=3,
)
leaves = st.none() | st.booleans() | st.floats(allow_nan=False) | st.text(max_size=5)
leaves |= st.binary(max_size=9) | st.integers(-(2**63), 2**64 - 1)


def nested(inner):
    return st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)


plain = st.recursive(leaves, nested, max_leaves=6)
anything = (
    plain
    | st.integers()
    | arrays(scalar_dtypes(), array_shapes(min_dims=0, min_side=0, max_side=2))
)


@pytest.mark.parametrize("name", targets.TARGETS)
def test_the_samples_are_sound(name):
    assert all(targets.run(name, sample) for sample in targets.samples(name))


@pytest.mark.parametrize("name", targets.TARGETS)
@settings(max_examples=100)
@given(which=st.integers(0, 9), edits=edits)
def test_damaged_bytes(name, which, edits):
    samples = targets.samples(name)
    data = bytearray(samples[which % len(samples)])
    for place, removed, added, same_length in edits:
        place %= len(data)
        data[place : place + (len(added) if same_length else removed)] = added
    targets.run(name, bytes(data))


@given(st.integers(0, 9), st.sampled_from(["<f4", "|O", "|S0", "<U1", "<M8[x]", "i4,i4"]), plain)
def test_misshapen_extensions(code, dtype, content):
    for inner in (content, [dtype, content, b"1234"], [[2], content]):
        targets.run("value", msgpack.packb(msgpack.ExtType(code, msgpack.packb(inner))))


@settings(max_examples=60)
@given(st.data(), anything)
def test_a_state_with_a_wrong_field(data, wrong):
    content = values.unpack(targets.samples("state")[0])
    holder = data.draw(st.sampled_from([content, content["env"], content["env"]["noop_stream"]]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = wrong
    targets.run("state", values.pack(content))


@settings(max_examples=60)
@given(st.sampled_from(["reset", "call", "set_attr"]), st.data(), anything)
def test_a_request_with_a_wrong_field(op, data, wrong):
    key = data.draw(st.sampled_from(["seeds", "options", "rule", "name", "args", "kwargs"]))
    for content in ({"name": "lives", key: wrong}, {key: [wrong, wrong]}, [wrong, wrong]):
        name = data.draw(st.sampled_from(["ram", "episodic_life"]))
        assert targets.run("request", encode({"op": op, "name": name}, [b"", values.pack(content)]))


@given(st.dictionaries(st.text(max_size=5), plain, max_size=4), st.lists(st.binary(), max_size=5))
def test_messages_come_back_as_they_went(header, parts):
    found = decode(encode(header, parts))
    assert (found.header, list(map(bytes, found.parts))) == (header, parts)


@given(st.recursive(anything, lambda inner: nested(inner) | st.tuples(inner, inner), max_leaves=4))
def test_values_come_back_as_they_went(value):
    assert repr(values.unpack(values.pack(value))) == repr(value)


@given(arrays(np.uint8, array_shapes(min_dims=2, max_dims=2)))
def test_states_come_back_as_they_went(stack):
    env, found = unpack_state(pack_state({"a": 1}, stack), *stack.shape)
    assert (env, found.tolist()) == ({"a": 1}, stack.tolist())
