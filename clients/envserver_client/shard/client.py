"""The exchange with one shard's worker: one request in flight, and each taken exactly once.

A KeyboardInterrupt may strike between any two calls here. So a request takes effect in a single
assignment, and whatever was cut short before that is mended by asking again.
"""

from dataclasses import dataclass, field

from envserver_client.brokers.placement import Post
from envserver_client.pool.observations import ShardMirror
from envserver_client.protocol.channel import Channel
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import EnvServerError, WorkerError
from envserver_client.protocol.messages import Message, decode, encode
from envserver_client.protocol.table import Rows
from envserver_client.protocol.updates import STACKS, states_of
from envserver_client.shard.journal import Journal

_ANY_NUMBER = 2**32


@dataclass(slots=True, eq=False)
class Request:
    shard: int
    message: Message
    rows: Rows = None
    out: Bytes | None = None
    """Where the stacks go if every env moves. Filling it need not wait for other shards."""
    reply: Message | None = None
    """Set once it is done, whether well or with an error."""


@dataclass
class Tally:
    steps: int = 0
    bytes_received: int = 0
    bytes_sent: int = 0
    resends: int = 0
    recoveries: int = 0
    reported_at: dict[object, float] = field(default_factory=dict)
    """When each kind of fault was last counted, for each broker."""


class ShardLink:
    def __init__(self, post: Post, tally: Tally, keeps_journal: bool) -> None:
        self.post, self.tally = post, tally
        self.channel: Channel | None = None
        self.mirror: ShardMirror | None = None
        self.opening: Message | None = None
        """The `init` that a replacement needs, once the first worker has accepted one."""
        self.exact = False
        """Whether the envs have snapshots."""
        self.request: Request | None = None
        self._keeps_journal = keeps_journal
        self._journal = Journal()
        self._prelude: list[Message] = []
        """What a new worker must still be sent before the request."""
        self._seq = 1
        self._sent = b""
        self._torn = False
        """Whether the mirror may hold part of a reply."""

    def begin(self, request: Request) -> None:
        self.request, self._seq = request, self._seq + 1
        self.send()

    def send(self) -> None:
        """Send, or send again, the message whose reply is awaited."""
        if self.request is None or self.channel is None:
            return
        header, parts = self._prelude[0] if self._prelude else self.request.message
        header = {**header, "worker": self.post.worker, "seq": self._seq}
        if self._torn:
            header["encoding"] = STACKS
        if self.exact and self._journal.is_full(len(self.post.envs)):
            header["keep"] = True
        self._sent = data = encode(header, parts)
        self.tally.bytes_sent += len(data)
        self.channel.send(data)

    def restart(self) -> None:
        """Make ready to talk to a new worker, which first has to catch up."""
        prelude = []
        if self.opening is not None and self.mirror is not None:
            journal = self._journal
            if not self.exact:
                journal = journal._replace(states=self.mirror.stand_ins())
            prelude = [self.opening, *journal.replays()]
        self._prelude, self._seq = prelude, self._seq + 1

    def receive(self, data: bytes) -> bool:
        """Take in a message, and return whether it was the awaited one.

        Raises WorkerError if the peer is not our worker, and another error if a new worker cannot
        catch up.
        """
        self.tally.bytes_received += len(data)
        request, reply = self.request, decode(data, _ANY_NUMBER)
        header = reply.header
        if request is None or header.get("seq") != self._seq:
            return False
        if header.get("error") == "worker":
            raise WorkerError("Another worker answers at this port.")
        if self._prelude:
            self._catch_up(reply)
            return True
        journal, steps = self._journal, 0
        op = request.message.header["op"]
        if "updates" in header:
            if self._torn and header["encoding"] != STACKS:
                return False
            assert self.mirror is not None
            self._torn = True
            self.mirror.apply(reply, request.out)
            moved = len(self.post.envs if request.rows is None else request.rows)
            steps = moved if op == "step" else 0
            if self.exact and self._keeps_journal:
                states = states_of(reply)
                journal = Journal(states) if states else journal.after(self._sent, moved)
        elif "error" not in header:
            if op == "set_attr" and self._keeps_journal:
                states = states_of(reply)
                journal = Journal(states) if states else self._with_attribute(request)
        elif header["error"] == "remote" and self.mirror and op in ("step", "reset"):
            self.mirror.abandon(request.rows)
        steps += self.tally.steps
        self._journal, self._torn, self.tally.steps = journal, False, steps
        request.reply, self.request = reply, None
        return True

    def _with_attribute(self, request: Request) -> Journal:
        """Envs without snapshots never empty their journal, so it keeps only the last values."""
        journal = self._journal
        if not self.exact:
            header, parts = request.message
            journal = Journal()
            for entry in self._journal.entries():
                earlier = decode(entry)
                if (earlier.header["name"], earlier.parts[0]) != (header["name"], parts[0]):
                    journal = journal.after(entry, 0)
        return journal.after(self._sent, 0)

    def _catch_up(self, reply: Message) -> None:
        assert self.mirror is not None
        found = reply.checked().header.get("checksum")
        last = len(self._prelude) == 1 and found is not None
        if last and self.exact and not self._torn and found != self.mirror.checksum():
            raise EnvServerError("it did not replay to the bytes of the worker that it replaces.")
        self._prelude, self._seq = self._prelude[1:], self._seq + 1
        self.send()
