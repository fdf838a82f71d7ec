"""The requests to one shard's worker: one is in flight at a time, and each counts exactly once.

A KeyboardInterrupt may strike between any two calls here. So a request is finished in a single
assignment, and whatever was cut short before that is made good by sending the request again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envserver_client.errors import EnvServerError
from envserver_client.frames.rings import Out
from envserver_client.pool.base import Stats
from envserver_client.pool.moves import Reset
from envserver_client.protocol.messages import Message
from envserver_client.protocol.updates import STACKS, states_of
from envserver_client.remote.changes import Change, Changes
from envserver_client.remote.connection import Connection
from envserver_client.remote.journal import Journal
from envserver_client.table import Rows

MOVES = ("step", "reset")


@dataclass(eq=False)
class Request:
    """A message for one shard, and in time its reply."""

    shard: int
    message: Message
    rows: Rows = None
    out: Out = None
    """Where a step's stacks go, if anywhere. Filling it need not wait for other shards."""
    places: Rows = None
    prepared = False
    """Whether all but the new frames' changes has been written there."""
    submitted = False
    done = False
    error: EnvServerError | None = field(default=None, init=False)
    reply: Message | None = field(default=None, init=False)
    reset: Reset | None = field(default=None, init=False)


class ShardView(Protocol):
    """What the learner has seen of a shard, which a new worker must be brought to."""

    def checksum(self) -> int: ...

    def placeholder_states(self, seeds: Sequence[int | None]) -> list[bytes]: ...


@dataclass(frozen=True)
class ShardSetup:
    """What it takes to start a shard again, known once its first worker has made the envs."""

    init: Message
    is_atari: bool
    view: ShardView
    frame_skip: int


class Exchange:
    def __init__(self, connection: Connection, stats: Stats, keeps_journal: bool) -> None:
        self.connection = connection
        self.setup: ShardSetup | None = None
        self.is_atari = False
        self.request: Request | None = None
        """The request in flight."""
        self.journal = Journal()
        self._stats, self._keeps_journal = stats, keeps_journal
        self._num_envs = len(connection.assignment.envs)
        self.changes = Changes((None,) * self._num_envs)
        """In the journal's place, for envs that have no snapshots."""
        self._replays: list[Message] = []
        """What a new worker must still be sent before the request."""
        self._sent = b""
        self._torn = False
        """Whether the learner's stacks may hold part of a reply, and so be no base for a delta."""

    @property
    def is_catching_up(self) -> bool:
        return bool(self._replays) and self.request is not None

    @property
    def is_up_to_date(self) -> bool:
        """Whether there is a worker, and it has carried out every finished request."""
        return self.connection.channel is not None and not self._replays

    @property
    def is_moving(self) -> bool:
        """Whether the message in flight is a step or a reset."""
        request = None if self._replays else self.request
        return request is not None and request.message.header["op"] in MOVES

    def configure(self, setup: ShardSetup) -> None:
        self.setup, self.is_atari = setup, setup.is_atari

    def begin(self, request: Request) -> None:
        self.connection.advance()
        self.request = request
        self.send()

    def send(self) -> None:
        """Send, or send again, the message whose reply is awaited."""
        if self.request is None:
            return
        header, parts = self._replays[0] if self._replays else self.request.message
        if self._torn:
            header = {**header, "encoding": STACKS}
        if self.journal.is_full:
            header = {**header, "keep": True}
        self._sent = self.connection.send(header, parts)

    def take(self, data: bytes, now: float, use: Callable[[Request, Message], None]) -> bool:
        """If a message answers the request: `use` it, count the request as done, and return True.

        Raises if the message is malformed, or if a new worker cannot catch up.
        """
        reply, request = self.connection.take(data, now), self.request
        if reply is None or request is None:
            return False
        if self._replays:
            self._catch_up(reply)
            return False
        header, journal, changes, error = reply.header, self.journal, self.changes, None
        op, moved = request.message.header["op"], 0
        if "updates" in header:
            if self._torn and header.get("encoding") != STACKS:
                return False
            self._torn, moved = True, self._num_envs if request.rows is None else len(request.rows)
        else:
            error = reply.error()
        use(request, reply)
        if not self._keeps_journal:
            pass
        elif not self.is_atari:
            changes = self._changes_after(request, reply)
        elif "kept" in header:
            journal = Journal(states_of(reply))
        elif moved or (op == "set_attr" and not error):
            journal = journal.after(self._sent, moved, self._num_envs)
        self._stats.steps += moved if op == "step" else 0
        self.journal, self.changes, self._torn = journal, changes, False
        request.reply, request.error, request.done, self.request = reply, error, True, None
        return True

    def abandon(self, error: EnvServerError) -> None:
        """Stop waiting for a request that changes nothing, and give it this error."""
        assert self.request is not None
        self.request.error, self.request.done, self.request = error, True, None

    def _changes_after(self, request: Request, reply: Message) -> Changes:
        changes, op, error = self.changes, request.message.header["op"], reply.header.get("error")
        if op == "step":
            return changes.after_step()
        listed = range(self._num_envs) if request.rows is None else request.rows.tolist()
        if (effect := reply.header.get("effect")) == "random":
            return changes.with_gap("a call has drawn from its envs' random generators")
        if op == "call" and effect:  # only the worker knows a method from a value
            return changes.after(Change(request.message, frozenset(listed), effect == "failed"))
        if op not in ("reset", "set_attr") or error not in (None, "remote"):
            return changes
        change = Change(request.message, frozenset(listed), error is not None)
        if op == "set_attr":
            return changes.after(change._replace(runs_code=bool(error or effect)))
        assert request.reset is not None
        pairs = zip(listed, request.reset.seeds, strict=True)
        seeds = {row: seed for row, seed in pairs if seed is not None}
        return changes.after_reset(change, seeds, bool(request.reset.options))

    def restart(self) -> None:
        """Make ready to talk to a new worker, which first has to catch up."""
        replays = []
        if (setup := self.setup) is not None:
            journal = self.journal
            if not setup.is_atari:
                journal = Journal(setup.view.placeholder_states(self.changes.new_seeds()))
            replays = [setup.init, *self.changes.replays(), *journal.replays()]
        self.connection.advance()
        self._replays = replays

    def _catch_up(self, reply: Message) -> None:
        assert self.setup is not None
        found = reply.checked().header.get("checksum")
        last = len(self._replays) == 1 and found is not None
        comparable = self.setup.is_atari and not self._torn
        if last and comparable and found != self.setup.view.checksum():
            raise EnvServerError("it did not replay to the bytes of the worker that it replaces.")
        rest = self._replays[1:]
        try:
            self.connection.advance()
        finally:  # a number must never stand for two messages, nor a replay be sent under two
            if self.connection.seq != reply.header["seq"]:
                self._replays = rest
        self.send()
