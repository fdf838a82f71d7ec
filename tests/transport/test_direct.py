"""The two ends that speak ZeroMQ's wire format themselves: with libzmq, and with odd peers."""

import socket
import threading
import time
from contextlib import ExitStack, closing
from itertools import pairwise

import numpy as np
import pytest
import zmq
from gymnasium.spaces import Box
from hypothesis import given
from hypothesis import strategies as st

from envserver.transport import direct
from envserver.transport.answers import LARGEST_FRAME, QUEUE_LENGTH
from envserver.transport.direct import DirectListener
from envserver.transport.keyring import Keyring
from envserver_client.pool.layout import Layout
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.messages import decode, encode
from envserver_client.transport import channel
from envserver_client.transport.addresses import Address
from envserver_client.transport.direct import DirectChannel
from envserver_client.transport.keys import find_client_key
from envserver_client.transport.polling import readable
from envserver_client.transport.zmtp import Poller, Stream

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


def connected_pair():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        near = socket.create_connection(bound.getsockname())
        near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return near, bound.accept()[0]


@given(st.lists(st.tuples(st.binary(max_size=300), st.booleans()), max_size=6), st.data())
def test_messages_are_the_same_however_the_bytes_are_divided(messages, data):
    wire = HANDSHAKE + b"".join(frame(body, long=long) for body, long in messages)
    cuts = sorted({0, len(wire), *data.draw(st.lists(st.integers(0, len(wire))))})
    near, far = connected_pair()
    with near, far:
        stream, received = Stream(far, 300, None, bool), []
        for start, stop in pairwise(cuts):
            near.sendall(wire[start:stop])
            assert readable([stream.fd], 20)
            received += stream.receive()
    assert stream.link
    assert received == [body for body, _ in messages]


@pytest.fixture
def keyring(tmp_path):
    keyring = Keyring(tmp_path / "keys")
    keyring.add_client("learner", tmp_path / "learner.key")
    return keyring


@pytest.fixture
def key(keyring, tmp_path):
    return find_client_key(tmp_path / "learner.key")


@pytest.fixture(params=["without keys", "with keys"])
def any_key(request, key):
    return key if request.param == "with keys" else None


@pytest.fixture
def context():
    with channel.new_context() as context:
        yield context
        context.destroy(linger=0)


class Echo:
    """A listener that answers each request with its own parts, and runs only when it is told to."""

    def __init__(self, keyring):
        self.bound = socket.create_server(("127.0.0.1", 0))
        self.address = Address(*self.bound.getsockname())
        self.listener, self.answered = DirectListener(self.bound, keyring), 0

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
def echo(request, keyring):
    """It has keys if the test has one."""
    names = [name for name in ("any_key", "key") if name in request.function.__code__.co_varnames]
    echo = Echo(keyring if names and request.getfixturevalue(names[0]) else None)
    with echo.bound:
        yield echo


def dealer_for(context, echo, key=None, **options):
    dealer = context.socket(zmq.DEALER)
    if key:
        dealer.curve_publickey, dealer.curve_secretkey, dealer.curve_serverkey = map(
            str.encode, key
        )
    for name, value in options.items():
        setattr(dealer, name, value)
    dealer.connect(str(echo.address))
    return dealer


def test_libzmq_talks_to_the_listener(context, echo, any_key):
    dealer = dealer_for(context, echo, any_key)
    for size in SIZES:
        dealer.send(message := encode({"seq": 1}, [b"x" * size]))
        assert echo.reply_to(dealer) == message
    dealer.send_multipart([b"", b"x" * 300, message])
    assert "this has 3" in str(decode(echo.reply_to(dealer)).error())


def test_heartbeats_are_answered(context, echo, any_key):
    dealer = dealer_for(context, echo, any_key, heartbeat_ivl=20, heartbeat_timeout=500)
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
    assert peer.unsent == QUEUE_LENGTH


def pump(ours):
    return ours.receive(Poller(False).poll(ours.watched(), 0.005))


@pytest.mark.parametrize("threaded", [False, True])
def test_the_channel_talks_to_libzmq_and_connects_again(context, keyring, any_key, threaded):
    def listen(port):
        router = context.socket(zmq.ROUTER)
        if any_key:
            router.curve_secretkey, router.curve_server = keyring.own_key().secret.encode(), True
        router.bind(f"tcp://127.0.0.1:{port}")
        return router

    def happens(event):
        return until(lambda: pump(ours) or ours.events() & event)

    router = listen(0)
    port = int(router.last_endpoint.rsplit(b":")[-1])
    ours = DirectChannel(Address("127.0.0.1", port), any_key)
    cache = ObservationCache(Layout([range(1)]), Box(0, 255, (1, 1), np.uint8), 1, 1, False)
    for _ in range(2):
        for size in SIZES:
            if threaded and size:
                assert ours.delegate(b"x" * size, b"mark", cache.shards[0].expect(None, None, None))
            else:
                ours.send(b"x" * size)  # the first is sent before there is a connection
            until(lambda router=router: pump(ours) or router.poll(0))
            router.send_multipart(router.recv_multipart())
            assert until(lambda: pump(ours)) == [b"x" * size]
        assert happens(channel.GREETED)
        assert ours.connected
        router.close(linger=0)
        assert happens(channel.CUT)
        assert not ours.connected
        assert until(lambda: "envserver receiver" not in {t.name for t in threading.enumerate()})
        assert happens(channel.REFUSED)
        router = listen(port)
    ours.close()


def test_the_channel_reports_a_server_with_keys(context):
    router = context.socket(zmq.ROUTER)
    router.curve_secretkey, router.curve_server = zmq.curve_keypair()[1], True
    ours = DirectChannel(Address("127.0.0.1", router.bind_to_random_port("tcp://127.0.0.1")), None)
    assert until(lambda: pump(ours) or ours.events()) == channel.MISMATCH
    ours.close()


@pytest.mark.parametrize(
    ("wrong", "event"),
    [
        (("public", "secret"), channel.KEY_REFUSED),
        (("secret",), channel.MISMATCH),  # an admitted public key, which anybody may know
        (("server",), channel.MISMATCH),
    ],
)
def test_a_wrong_key_gets_nothing_through(context, echo, key, wrong, event):
    public, secret = (each.decode() for each in zmq.curve_keypair())
    other = {"public": public, "secret": secret, "server": public}
    wrong_key = key._replace(**{name: other[name] for name in wrong})
    with closing(DirectChannel(echo.address, wrong_key)) as ours:
        ours.send(encode({"seq": 1}))
        assert until(lambda: echo.run() or pump(ours) or ours.events()) == event
    with closing(channel.Channel(context, echo.address, wrong_key)) as libzmqs:
        libzmqs.send(encode({"seq": 1}))
        assert until(lambda: echo.run() or libzmqs.events()) & event
    assert not echo.answered


class Tap:
    """Both ends of a connection with keys, and a place to change what the client sends."""

    def __init__(self, keyring, key, stack):
        (near, self.from_client), (self.to_server, far) = connected_pair(), connected_pair()
        self.client = Stream(near, 1000, key)
        self.server = Stream(far, 1000, keyring.own_key(), keyring.name_of)
        for each in near, far, self.from_client, self.to_server:
            stack.enter_context(each)

    def pass_on(self, data):
        self.to_server.sendall(data)
        assert readable([self.server.fd], 20)
        return self.server.receive()

    def shake_hands(self, change=lambda data: data):
        while not self.client.link:
            for ready in readable([self.from_client.fileno(), self.to_server.fileno()], 0.5) or [
                None
            ]:
                if ready is None:
                    raise TimeoutError("The server waits for more.")
                if ready == self.from_client.fileno():
                    self.pass_on(change(self.from_client.recv(4096)))
                else:
                    self.from_client.sendall(self.to_server.recv(4096))
                    readable([self.client.fd], 20)
                    self.client.receive()

    def sealed(self, message):
        self.client.link.send(message)
        return self.from_client.recv(4096)


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place:][1:]


def test_a_box_hides_its_message_and_cannot_be_changed_repeated_or_turned_round(keyring, key):
    for place in [*range(9, 50), "repeat", "turn", "plain"]:
        with ExitStack() as stack:
            tap = Tap(keyring, key, stack)
            tap.shake_hands()
            first = tap.sealed(b"a secret")
            assert tap.pass_on(first) == [b"a secret"]
            assert b"secret" not in first
            for _ in range(5):
                tap.server.link.send(b"a secret")
                own = tap.to_server.recv(4096)
            others = {"repeat": first, "turn": own, "plain": frame(b"a secret")}
            with pytest.raises(OSError, match="Bad message"):
                tap.pass_on(others.get(place) or flipped(tap.sealed(b"a secret"), place))


@pytest.mark.parametrize("name", [b"HELLO", b"INITIATE"])
def test_a_handshake_with_any_byte_changed_fails(keyring, key, name):
    for place in range(0, 190, 3):

        def change(data, place=place):
            return flipped(data, data.index(name) + place) if name in data else data

        with ExitStack() as stack:
            tap = Tap(keyring, key, stack)
            with pytest.raises(ConnectionAbortedError):
                tap.shake_hands(change)
            assert not tap.server.link


@pytest.mark.parametrize(
    ("properties", "fits"),
    [
        (b"\x08Identity\0\0\0\0\x0bsocket-type\0\0\0\x03REQ", True),
        (b"\x0bSocket-Type\0\0\0\x03PUB", False),
        (b"\x0bSocket-Type\0\0\0\x03REP", False),
        (b"\x0bSocket-Type\0\0\0\x07DEALER", False),
        (b"", False),
    ],
)
def test_a_server_answers_only_the_types_of_socket_that_suit_it(properties, fits):
    near, far = connected_pair()
    with near, far:
        stream, ready = Stream(far, 300, None, bool), b"\x05READY" + properties
        near.sendall(GREETING + bytes([4, len(ready)]) + ready + frame(b"hello"))
        if fits:
            assert until(stream.receive) == [b"hello"]
        else:
            with pytest.raises(ConnectionAbortedError):
                until(stream.receive)


def test_a_client_drops_a_reply_that_is_past_the_limit():
    with (
        socket.create_server(("127.0.0.1", 0)) as bound,
        closing(DirectChannel(Address(*bound.getsockname()), None)) as client,
        bound.accept()[0] as server,
    ):

        def event(wanted):
            client.receive([fd for fd, _ in client.watched()])
            return client.events() & wanted

        server.sendall(HANDSHAKE)
        until(lambda: event(channel.GREETED))
        server.sendall(b"\x02" + (1 << 40).to_bytes(8, "big"))
        assert until(lambda: event(channel.CUT))


def test_a_client_that_is_refused_tries_less_and_less_often(monkeypatch):
    now, pauses = [0.0], []
    monkeypatch.setattr("envserver_client.transport.direct.running_time", lambda: now[0])
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with closing(DirectChannel(Address(*unheard.getsockname()), None)) as client:
            for _ in range(6):
                while not client.events() & channel.REFUSED:
                    client.receive([fd for fd, _ in client.watched()])
                pauses.append(client.due_at - now[0])
                now[0] = client.due_at
    assert pauses == pytest.approx([0.05, 0.1, 0.2, 0.4, 0.4, 0.4])
