"""A client and a daemon of different releases refuse each other, and say how to mend that."""

import re
import threading

import pytest
import zmq

import envserver
from envserver_client.brokers import calls
from envserver_client.errors import ProtocolError
from tests.daemons import Daemon
from tests.protocol.raw import Peer, Reply, message


def refusal(client, server):
    return f"client is envserver {client}, and the daemon is {server}.*`pip install .`"


def test_a_client_of_another_release_is_refused_and_can_still_stop_the_daemon(monkeypatch):
    monkeypatch.setattr(calls, "__version__", "9.1.0")
    with Daemon() as daemon:
        with pytest.raises(ProtocolError, match=refusal("9.1.0", envserver.__version__)):
            envserver.connect(daemon.address, "Pong")
        daemon.ask("stop")
        assert daemon.process.wait(60) == 0


@pytest.mark.parametrize(("version", "release"), [(1, "0.1.0"), (3, ".* protocol version 3")])
def test_a_request_in_another_protocol_is_refused_in_that_protocol(daemon, version, release):
    with Peer(daemon.port) as broker:
        broker.socket.send(message({"op": "hello", "seq": 7}, version=version))
        data = broker.socket.recv()
    reply = Reply.read(b"ENV\x02" + data[4:])
    assert (data[3], reply.header) == (version, {"error": "protocol", "seq": 7})
    assert re.search(refusal(release, envserver.__version__), reply.text)


def test_a_daemon_of_the_first_release_is_refused():
    def answer_as_it_does():
        peer, _ = router.recv_multipart()
        router.send_multipart([peer, message({"error": "protocol", "seq": 0}, b"", version=1)])

    with zmq.Context.instance().socket(zmq.ROUTER) as router:
        router.linger, router.rcvtimeo = 0, 60_000
        port = router.bind_to_random_port("tcp://127.0.0.1")
        (thread := threading.Thread(target=answer_as_it_does)).start()
        with pytest.raises(ProtocolError, match=refusal(envserver.__version__, "0.1.0")):
            envserver.connect(f"127.0.0.1:{port}", "Pong")
        thread.join()
