"""The two ends that speak ZeroMQ's wire format themselves: with libzmq, and with odd peers."""

import socket
import time
from contextlib import ExitStack
from itertools import pairwise

import pytest
import zmq
from hypothesis import given
from hypothesis import strategies as st

from envserver.transport import direct
from envserver.transport.answers import LARGEST_FRAME, QUEUE_LENGTH
from envserver.transport.direct import DirectListener
from envserver_client.protocol.messages import decode, encode
from envserver_client.transport import channel
from envserver_client.transport.addresses import Address
from envserver_client.transport.direct import DirectChannel
from envserver_client.transport.polling import Poller
from envserver_client.transport.zmtp import Stream

# Written out from ZeroMQ's RFC 23.
GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"NULL".ljust(20, b"\0") + bytes(32)
HANDSHAKE = GREETING + b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
SIZES = (0, 1, 255, 256, 65_536 - 9, 65_536, 5_000_000)


def frame(body, more=False, long=False):
    if long or len(body) > 255:
        return bytes([2 + more]) + len(body).to_bytes(8, "big") + body
    return bytes([more, len(body)]) + body


def until(attempt):
    deadline = time.monotonic() + 20
    while not (result := attempt()):
        assert time.monotonic() < deadline
    return result


class Chunks:
    """A socket whose reads give exactly these pieces."""

    def __init__(self, pieces):
        self.pieces = pieces

    def recv(self, _):
        return self.pieces.pop(0)

    def fileno(self, *_):
        return 0

    setblocking = setsockopt = fileno


@given(st.lists(st.tuples(st.binary(max_size=300), st.booleans()), max_size=6), st.data())
def test_messages_are_the_same_however_the_bytes_are_divided(messages, data):
    wire = HANDSHAKE + b"".join(frame(body, long=long) for body, long in messages)
    cuts = sorted({0, len(wire), *data.draw(st.lists(st.integers(0, len(wire))))})
    chunks = Chunks([wire[start:stop] for start, stop in pairwise(cuts)])
    stream, received = Stream(chunks, b"ROUTER", 300), []
    while chunks.pieces:
        received += stream.receive()
    assert stream.ready
    assert received == [body for body, _ in messages]


@pytest.fixture
def context():
    with zmq.Context() as context:
        yield context
        context.destroy(linger=0)


class Echo:
    """A listener that answers each request with its own parts, and runs only when it is told to."""

    def __init__(self):
        self.bound = socket.create_server(("127.0.0.1", 0))
        self.address = Address(*self.bound.getsockname())
        self.listener, self.answered = DirectListener(self.bound), 0

    def run(self):
        for ready in self.listener.wait(0.005):
            self.listener.serve(ready, self._handle)

    def _handle(self, peer, request, data):
        self.answered += 1
        return data

    def reply_to(self, dealer):
        until(lambda: self.run() or dealer.poll(0))
        return dealer.recv()

    def drops(self, plain):
        plain.setblocking(False)
        self.run()
        try:
            return plain.recv(4096) == b""
        except BlockingIOError:
            return False
        except ConnectionResetError:
            return True


@pytest.fixture
def echo():
    echo = Echo()
    with echo.bound:
        yield echo


def dealer_for(context, echo, **options):
    dealer = context.socket(zmq.DEALER)
    for name, value in options.items():
        setattr(dealer, name, value)
    dealer.connect(str(echo.address))
    return dealer


def test_libzmq_talks_to_the_listener(context, echo):
    dealer = dealer_for(context, echo)
    for size in SIZES:
        dealer.send(message := encode({"seq": 1}, [b"x" * size]))
        assert echo.reply_to(dealer) == message
    dealer.send_multipart([b"", b"x" * 300, message])
    assert "this has 3" in str(decode(echo.reply_to(dealer)).error())


def test_heartbeats_are_answered(context, echo):
    dealer = dealer_for(context, echo, heartbeat_ivl=20, heartbeat_timeout=500)
    cuts, end = dealer.get_monitor_socket(zmq.EVENT_DISCONNECTED), time.monotonic() + 1
    until(lambda: echo.run() or time.monotonic() > end)
    assert not cuts.poll(0)
    assert cuts.poll(20_000)  # now that nobody runs the listener


@pytest.mark.parametrize(
    "sent",
    [
        b"GET / HTTP/1.1\r\n\r\n",
        GREETING.replace(b"NULL\0", b"CURVE"),
        GREETING.replace(b"\x7f\x03", b"\x7f\x01"),
        GREETING + frame(b"before the handshake"),
        HANDSHAKE + b"\x02" + (LARGEST_FRAME + 1).to_bytes(8, "big"),
    ],
)
def test_a_stranger_is_dropped_and_others_are_served(context, echo, sent):
    with socket.create_connection(echo.address) as plain:
        plain.sendall(sent)
        until(lambda: echo.drops(plain))
    dealer = dealer_for(context, echo)
    dealer.send(message := encode({"seq": 1}))
    assert echo.reply_to(dealer) == message


def test_a_peer_that_never_completes_its_handshake_is_dropped(echo, monkeypatch):
    monkeypatch.setattr(direct, "_HANDSHAKE_SECONDS", 0.2)
    with ExitStack() as stack:
        good, silent = (stack.enter_context(socket.create_connection(echo.address)) for _ in "12")
        good.sendall(HANDSHAKE)
        until(lambda: echo.drops(silent))
        good.sendall(frame(encode({"seq": 1})))
        until(lambda: echo.run() or echo.answered)


def test_replies_to_a_peer_that_never_reads_are_bounded(context, echo):
    dealer = dealer_for(context, echo, rcvhwm=1, rcvbuf=4096)
    for _ in range(40):
        dealer.send(encode({"seq": 1}, [bytes(1 << 20)]))
    until(lambda: echo.run() or echo.answered == 40)
    (peer,) = echo.listener._peers.values()
    assert len(peer.unsent) == QUEUE_LENGTH


def pump(ours):
    return ours.receive(Poller(may_spin=False).poll(ours.watched(), 0.005))


def test_the_channel_talks_to_libzmq_and_connects_again(context):
    def listen(port):
        router = context.socket(zmq.ROUTER)
        router.bind(f"tcp://127.0.0.1:{port}")
        return router

    def happens(event):
        return until(lambda: pump(ours) or ours.events() & event)

    router = listen(0)
    port = int(router.last_endpoint.rsplit(b":")[-1])
    ours = DirectChannel(Address("127.0.0.1", port))
    for _ in range(2):
        for size in SIZES:
            ours.send(b"x" * size)  # the first is sent before there is a connection
            until(lambda router=router: pump(ours) or router.poll(0))
            router.send_multipart(router.recv_multipart())
            assert until(lambda: pump(ours)) == [b"x" * size]
        assert happens(channel.GREETED)
        assert ours.connected
        router.close(linger=0)
        assert happens(channel.CUT)
        assert not ours.connected
        assert happens(channel.REFUSED)
        router = listen(port)
    ours.close()


def test_the_channel_reports_a_server_with_keys(context):
    router = context.socket(zmq.ROUTER)
    router.curve_secretkey, router.curve_server = zmq.curve_keypair()[1], True
    ours = DirectChannel(Address("127.0.0.1", router.bind_to_random_port("tcp://127.0.0.1")))
    assert until(lambda: pump(ours) or ours.events()) == channel.MISMATCH
    ours.close()
