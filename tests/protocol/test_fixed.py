"""The fixed form of a step and of its reply is an ordinary message too."""

from hypothesis import given
from hypothesis import strategies as st

from envserver_client.protocol import fixed
from envserver_client.protocol.messages import decode, encode

WORKER = "a" * 32
numbers, parts = st.integers(1, 2**64 - 1), st.binary(max_size=40)


@given(numbers, parts, parts)
def test_a_step(seq, rows, actions):
    form = fixed.StepForm(WORKER)
    data = form.encode(seq, rows, actions)
    assert decode(data) == ({"op": "step", "worker": WORKER, "seq": seq}, [rows, actions])
    assert form.decode(data) == (seq, rows, actions)
    assert fixed.StepForm("a" * 31 + "b").decode(data) is None
    for other in (data[:-1], data + b"\0", data[:9], encode({"op": "step"}, [rows, actions])):
        assert form.decode(other) is None


@given(numbers, st.lists(parts, min_size=4, max_size=4))
def test_a_reply(seq, four):
    data = fixed.encode_reply(seq, *four)
    assert decode(data) == ({"encoding": "delta", "updates": 1, "seq": seq}, four)
    assert list(fixed.decode_reply(data, seq).parts) == four
    assert fixed.decode_reply(data, seq - 1) is None
    for other in (data[:-1], data + b"\0", data[:9], encode({"seq": seq}, four)):
        assert fixed.decode_reply(other, seq) is None
