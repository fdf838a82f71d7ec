"""The connection to one shard's worker. Nothing else opens, uses or closes its socket."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from envserver_client.brokers.placement import ShardAssignment
from envserver_client.protocol import channel as c
from envserver_client.protocol.channel import Channel, Context, Socket
from envserver_client.protocol.messages import Header, Message, Part, decode, encode

_ANY_NUMBER_OF_PARTS = 2**32


@dataclass
class Stats:
    """The counts of a whole pool, as `envs.stats()` gives them."""

    steps: int = 0
    bytes_received: int = 0
    bytes_sent: int = 0
    resends: int = 0
    recoveries: int = 0


class Connection:
    """It numbers messages, matches replies to them, and notes what happens to the socket.

    It decides nothing: the watchdog reads these notes when a reply is late.
    """

    def __init__(
        self, context: Context, assignment: ShardAssignment, relayed: bool, stats: Stats
    ) -> None:
        self._context, self._stats = context, stats
        self._channel: Channel | None = None
        self.assignment = assignment
        self.relayed = relayed
        """Whether messages go through the broker's port."""
        self.seq = 1
        """The number of the message whose reply is awaited."""
        self.sent_at = self.answered_at = time.monotonic()
        self.latency = 0.0
        """The seconds that the last reply took."""
        self.proven = False
        """Whether a worker of this broker has ever answered."""
        self.cut = False
        """Whether the connection broke, and no reply has come over a new one."""
        self.refused = False
        """Whether the port is closed to us, or someone else answers there."""
        self.open(assignment, relayed)

    @property
    def connected(self) -> bool:
        return self._channel is not None and self._channel.connected

    def sockets(self) -> tuple[Socket, Socket] | None:
        """What to poll: the socket with the replies, and the one with the connection's events."""
        channel = self._channel
        return None if channel is None else (channel.socket, channel.monitor)

    def advance(self) -> None:
        """Take the next number. A reply to any earlier message is ignored from here on."""
        self.seq, self.sent_at = self.seq + 1, time.monotonic()

    def send(self, header: Header, parts: Sequence[Part]) -> bytes:
        """Send a message under the present number, and return its bytes."""
        data = encode({**header, "worker": self.assignment.worker, "seq": self.seq}, parts)
        if self._channel is not None:
            self._stats.bytes_sent += len(data)
            self._channel.send(data)
        return data

    def receive(self) -> Message | None:
        """Read one message, which must have arrived. Return it if it is the awaited reply."""
        assert self._channel is not None
        data = self._channel.socket.recv()
        self._stats.bytes_received += len(data)
        reply = decode(data, _ANY_NUMBER_OF_PARTS)
        if reply.header.get("seq") != self.seq:
            return None
        if reply.header.get("error") == "worker":
            self.refused = True
            return None
        now = time.monotonic()
        self.answered_at, self.latency, self.proven = now, now - self.sent_at, True
        return reply

    def read_events(self) -> bool:
        """Bring `cut` and `refused` up to date. Return whether the connection has just broken."""
        assert self._channel is not None
        was_connected = self._channel.connected
        events = self._channel.events()
        broke = bool(events & c.CUT and (was_connected or events & c.GREETED))
        self.cut = self.cut or broke
        if self._channel.connected:
            self.refused = False
        elif events & (c.REFUSED | c.MISMATCH | c.KEY_REFUSED):
            self.refused = True
        return broke

    def reopen(self) -> None:
        """Replace a connection that may have died with neither end told."""
        self.cut = self.cut or self.connected
        self.open(self.assignment, self.relayed)

    def note_mended(self) -> None:
        """Forget a cut, once it has been reported."""
        self.cut = False

    def open(self, assignment: ShardAssignment, relayed: bool) -> None:
        """Connect to this worker, directly or through its broker, in place of any other."""
        server = assignment.server
        address = server.address.resolved()
        address = address if relayed else address._replace(port=assignment.port)
        channel = Channel(self._context, address, server.key)
        self.proven = self.proven and server == self.assignment.server
        self.assignment, self.relayed, self.refused = assignment, relayed, False
        old, self._channel = self._channel, channel
        if old is not None:
            old.close()

    def close(self) -> None:
        channel, self._channel, self.cut = self._channel, None, False
        if channel is not None:
            channel.close()
