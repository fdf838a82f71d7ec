"""One-port access: the broker carries a client's requests to a worker that it cannot reach."""

from collections.abc import Container

import zmq

from envserver.broker.supervisor import WorkerProcess
from envserver.transport.listener import Listener
from envserver_client.transport.channel import Channel, Context
from envserver_client.transport.keys import ClientKey


class Relay:
    def __init__(self, context: Context, listener: Listener, key: ClientKey | None) -> None:
        self._context, self._listener, self._key = context, listener, key
        self._channels: dict[str, Channel] = {}
        self.peers: dict[zmq.Socket[bytes], bytes] = {}
        """For each socket to a worker, the client that last wrote to it."""

    def forward(self, peer: bytes, worker: WorkerProcess, data: bytes) -> None:
        if worker.id not in self._channels:
            address = self._listener.address.local()._replace(port=worker.port)
            self._channels[worker.id] = Channel(self._context, address, self._key)
        channel = self._channels[worker.id]
        self.peers[channel.socket] = peer
        channel.send(data)

    def return_reply(self, ready: zmq.Socket[bytes]) -> None:
        self._listener.send(self.peers[ready], ready.recv())

    def keep_only(self, worker_ids: Container[str]) -> None:
        """Close the connections to all other workers."""
        for worker_id, channel in list(self._channels.items()):
            if worker_id in worker_ids:
                channel.events()
            else:
                del self._channels[worker_id], self.peers[channel.socket]
                channel.close()
