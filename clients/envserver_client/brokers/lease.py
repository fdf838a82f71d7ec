"""The thread that renews a pool's leases, however long the learner pauses."""

import threading
from contextlib import suppress

from zmq import ZMQError

from envserver_client.brokers.calls import Server
from envserver_client.errors import ConnectError
from envserver_client.protocol.messages import encode
from envserver_client.transport.channel import Channel, Context

_RENEWALS_A_LEASE = 5
_SILENCES = 2  # then the connection may be a dead one that nobody closed


class LeaseKeeper:
    def __init__(self, context: Context, token: str) -> None:
        self._context, self._token = context, token
        self._servers: frozenset[Server] = frozenset()
        self._pause = 10.0
        self._wake, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="envserver lease", daemon=True)
        self._thread.start()

    def renew_at(self, servers: frozenset[Server]) -> None:
        self._servers = servers

    def note_lease(self, seconds: float) -> None:
        self._pause = min(self._pause, seconds / _RENEWALS_A_LEASE)
        self._wake.set()

    def _run(self) -> None:
        """It waits for no answer, so a silent broker does not cost the others their renewals."""
        channels: dict[Server, Channel] = {}
        silences: dict[Server, int] = {}
        while not self._closed:
            servers = self._servers
            for server, channel in list(channels.items()):
                silences[server] = 0 if _drain(channel) else silences[server] + 1
                if server not in servers or silences[server] >= _SILENCES:
                    channels.pop(server).close()
            for server in servers:
                with suppress(ConnectError, ZMQError):  # no daemon, or no descriptor to spare
                    renewal = encode(server.header("renew", 1, pool=self._token))
                    if server not in channels:
                        address = server.resolved()
                        channels[server] = Channel(self._context, address, server.key)
                        silences[server] = 0
                    channels[server].send(renewal)
            self._wake.wait(self._pause)
            self._wake.clear()
        for channel in channels.values():
            channel.close()

    def close(self) -> bool:
        """Whether the thread has ended, and closed its sockets."""
        self._closed = True
        self._wake.set()
        if self._thread is not threading.current_thread():  # the collector may run on any thread
            self._thread.join(1.0)
        return not self._thread.is_alive()


def _drain(channel: Channel) -> bool:
    """Discard what has arrived, and return whether there was any."""
    channel.events()
    answered = False
    while channel.socket.poll(0):
        channel.socket.recv()
        answered = True
    return answered
