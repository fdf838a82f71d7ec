"""The connection to one shard's worker. Nothing else opens, uses or closes its socket."""

from collections.abc import Sequence

from envserver_client.brokers.placement import ShardAssignment
from envserver_client.frames.decoder import Target
from envserver_client.pool.base import Stats
from envserver_client.protocol.messages import Header, Message, Part, decode, encode, header_start
from envserver_client.protocol.updates import DELTA
from envserver_client.system.clock import running_time
from envserver_client.transport import channel as c
from envserver_client.transport import zmtp
from envserver_client.transport.channel import Channel, Context
from envserver_client.transport.direct import DirectChannel

_ANY_NUMBER_OF_PARTS = 2**32


class Connection:
    """It numbers messages, matches replies to them, and notes what happens to the socket.

    It decides nothing: the watchdog reads these notes when a reply is late.
    """

    def __init__(
        self, context: Context, assignment: ShardAssignment, relayed: bool, stats: Stats
    ) -> None:
        self._context, self._stats = context, stats
        self.channel: Channel | DirectChannel | None = None
        """For polling and reading. It is None once the connection is closed."""
        self.assignment = assignment
        self.relayed = relayed
        """Whether messages go through the broker's port."""
        self.seq = 1
        """The number of the message whose reply is awaited next. Any other reply is ignored."""
        self.sent_at = self.answered_at = running_time()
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
        return self.channel is not None and self.channel.connected

    def start_clock(self) -> None:
        """The wait for a reply begins."""
        self.sent_at = running_time()

    def send(
        self, header: Header, parts: Sequence[Part], behind: int = 0, target: Target | None = None
    ) -> tuple[bytes, bool]:
        """Send a message that is `behind` so many others in flight.

        Returns its bytes, and whether a thread will decode the reply into the target as it comes.
        """
        header = dict(header, worker=self.assignment.worker, seq=self.seq + behind)
        if behind:
            header["behind"] = behind
        data, channel = encode(header, parts), self.channel
        if channel is None:
            return data, False
        self._stats.bytes_sent += len(data)
        mark = target and header_start(seq=header["seq"], encoding=DELTA)
        if target and mark and channel.delegate(data, mark, target):
            return data, True
        channel.send(data, behind > 0)
        return data, False

    def take(self, data: bytes, now: float) -> Message | None:
        """Return a message that the channel has received, if it is the awaited reply."""
        self._stats.bytes_received += len(data)
        reply = decode(data, _ANY_NUMBER_OF_PARTS)
        if (header := reply.header).get("seq") != self.seq:
            return None
        if "error" in header and header["error"] == "worker":
            self.refused = True
            return None
        self.answered_at, self.latency, self.proven = now, now - self.sent_at, True
        return reply

    def read_events(self) -> bool:
        """Bring `cut` and `refused` up to date. Return whether the connection has just broken."""
        assert self.channel is not None
        was_connected = self.channel.connected
        events = self.channel.events()
        broke = bool(events & c.CUT and (was_connected or events & c.GREETED))
        self.cut = self.cut or broke
        if self.channel.connected:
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
        server, key = assignment.server, assignment.server.key
        address = server.resolved()
        address = address if relayed else address._replace(port=assignment.port)
        channel = (
            DirectChannel(address, key) if zmtp.AVAILABLE else Channel(self._context, address, key)
        )
        self.proven = self.proven and server == self.assignment.server
        self.assignment, self.relayed, self.refused = assignment, relayed, False
        old, self.channel = self.channel, channel
        if old is not None:
            old.close()

    def close(self) -> None:
        channel, self.channel, self.cut = self.channel, None, False
        if channel is not None:
            channel.close()
