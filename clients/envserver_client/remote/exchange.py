"""The requests to one shard's worker: each counts exactly once, and they finish in order.

A KeyboardInterrupt may strike between any two calls here. So a request is finished in a single
assignment, and whatever was cut short before that is made good by sending the request again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from envserver_client import limits
from envserver_client.errors import EnvServerError
from envserver_client.frames.decoder import Target
from envserver_client.frames.rings import Out
from envserver_client.pool.base import Stats
from envserver_client.pool.moves import Reset
from envserver_client.protocol.messages import Message
from envserver_client.protocol.updates import states_of
from envserver_client.remote.changes import Change, Changes
from envserver_client.remote.connection import Connection
from envserver_client.remote.journal import Journal
from envserver_client.table import Rows


@dataclass(eq=False)
class Request:
    """A message for one shard, and in time its reply."""

    shard: int
    message: Message
    rows: Rows = None
    out: Out = None
    """Where a step's stacks go, if anywhere. Filling it need not wait for other shards."""
    places: Rows = None
    target: Target | None = None
    """Of a step or a reset. Such requests are for different envs, so several may be in flight."""
    early = False
    """Whether the connection's own thread is to decode the reply."""
    prepared = False
    """Whether anybody has been asked to prepare the target."""
    touched = False
    """Whether the learner's stacks may hold some of the reply."""
    keeps = False
    """Whether it asks for the states that begin a new journal."""
    sent = b""
    seconds = 0.0
    submitted = False
    done = False
    error: EnvServerError | None = field(default=None, init=False)
    reply: Message | None = field(default=None, init=False)
    reset: Reset | None = field(default=None, init=False)


class ShardView(Protocol):
    """What the learner has seen of a shard, which a new worker must be brought to."""

    @property
    def expect(self) -> Callable[[Rows, Out, Rows], Target]: ...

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
        self.flight: tuple[Request, ...] = ()
        """The requests in flight. The oldest has the connection's `seq`, and the others follow."""
        self.journal = Journal()
        self._stats, self._keeps_journal = stats, keeps_journal
        self._num_envs = len(connection.assignment.envs)
        self.changes = Changes((None,) * self._num_envs)
        """In the journal's place, for envs that have no snapshots."""
        self._replays: list[Message] = []
        """What a new worker must still be sent before the requests."""

    @property
    def is_catching_up(self) -> bool:
        return bool(self._replays and self.flight)

    @property
    def is_up_to_date(self) -> bool:
        """Whether there is a worker, and it has carried out every finished request."""
        return self.connection.channel is not None and not self._replays

    @property
    def is_moving(self) -> bool:
        """Whether the awaited message is a step or a reset."""
        return bool(self.flight and self.flight[0].target and not self._replays)

    def configure(self, setup: ShardSetup) -> None:
        self.setup, self.is_atari = setup, setup.is_atari

    def has_room(self, request: Request) -> bool:
        flight = self.flight
        return not flight or bool(
            request.target and flight[0].target and len(flight) < limits.WINDOW
        )

    def begin(self, request: Request) -> None:
        if self.journal.is_full:
            request.keeps = not any(each.keeps for each in self.flight)
        if not (behind := len(self.flight)):
            self.connection.start_clock()
        self.flight += (request,)
        if not self._replays:
            self._send(request, behind)
        elif not behind:
            self.send()

    def send(self) -> None:
        """Send, or send again, the messages whose replies are awaited."""
        if self._replays and self.flight:
            self.connection.send(*self._replays[0])
            return
        for behind, request in enumerate(self.flight):
            self._send(request, behind)

    def _send(self, request: Request, behind: int) -> None:
        header, parts = request.message
        if request.keeps:
            header = {**header, "keep": True}
        target = request.target if request.early else None
        request.sent, request.prepared = self.connection.send(header, parts, behind, target)

    def take(self, data: bytes, now: float, use: Callable[[Request, Message], None]) -> bool:
        """If a message answers the oldest request: `use` it, count that as done, and return True.

        Raises if the message is malformed, or if a new worker cannot catch up.
        """
        connection, flight = self.connection, self.flight
        if (reply := connection.take(data, now)) is None or not flight:
            return False
        if self._replays:
            self._catch_up(reply)
            return False
        request, header, journal, changes = flight[0], reply.header, self.journal, self.changes
        op, moved, error = request.message.header["op"], 0, None
        if "updates" in header:
            request.touched = True
            moved = self._num_envs if request.rows is None else len(request.rows)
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
            journal = journal.after(request.sent, moved, self._num_envs)
        self._stats.steps += moved if op == "step" else 0
        self.journal, self.changes, self.flight = journal, changes, flight[1:]
        request.reply, request.error, request.done = reply, error, True
        connection.seq += 1
        connection.sent_at = now
        return True

    def abandon(self, error: EnvServerError) -> None:
        """Stop waiting for the oldest request, which changes nothing, and give it this error."""
        request, self.flight = self.flight[0], self.flight[1:]
        request.error, request.done = error, True
        self.connection.seq += 1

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
                for each in self.flight:  # its reply will differ from the one that may have come
                    each.target = each.target and setup.view.expect(
                        each.rows, each.out, each.places
                    )
            replays = [setup.init, *self.changes.replays(), *journal.replays()]
        self.connection.start_clock()
        self.connection.seq += limits.WINDOW  # a relay may yet bring the old worker's replies
        self._replays = replays

    def _catch_up(self, reply: Message) -> None:
        assert self.setup is not None
        found = reply.checked().header.get("checksum")
        last = len(self._replays) == 1 and found is not None
        ahead = any(
            each.touched or (each.target and each.target.is_applied()) for each in self.flight
        )
        if last and self.setup.is_atari and not ahead and found != self.setup.view.checksum():
            raise EnvServerError("it did not replay to the bytes of the worker that it replaces.")
        self.connection.start_clock()
        self.connection.seq += 1
        self._replays = self._replays[1:]
        self.send()
