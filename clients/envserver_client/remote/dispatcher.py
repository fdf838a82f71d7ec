"""The loop that sends requests to the workers, and waits for their replies."""

import time
from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter

from envserver_client.brokers.placement import Placement
from envserver_client.errors import EnvServerError, WorkerError
from envserver_client.pool.base import ClientOptions, Stats, timed_out
from envserver_client.protocol.messages import Message, error_reply
from envserver_client.remote import recovery
from envserver_client.remote.connection import Connection
from envserver_client.remote.exchange import Exchange, Request
from envserver_client.remote.recovery import Policy, State
from envserver_client.remote.watchdog import FaultLog, Watchdog
from envserver_client.system.clock import Deadline, running_time
from envserver_client.system.machine import usable_cores
from envserver_client.transport.channel import Context
from envserver_client.transport.polling import Poller, Watched

_SLICE_SECONDS = 0.1  # a signal that another thread took is noticed only between polls
_QUERIES = ("call", "snapshot")
_REPLY = attrgetter("reply")


class Dispatcher:
    def __init__(
        self,
        context: Context,
        placement: Placement,
        options: ClientOptions,
        stats: Stats,
        use_reply: Callable[[Request, Message], None],
        use_wait: Callable[[Request], None],
    ) -> None:
        """`use_reply` gets each reply as it arrives, while other shards may still be working.

        `use_wait` gets each request that is in flight, before the wait for its reply.
        """
        self._placement, self._options = placement, options
        self._use_reply, self._use_wait = use_reply, use_wait
        self._faults = FaultLog(stats)
        self._queue: list[Request] = []
        """Requests that may be unanswered. Each shard takes its own in order."""
        self._watchdogs: dict[int, Watchdog] = {}
        """By shard, for those that are in trouble."""
        self.exchanges = [
            Exchange(Connection(context, each, bool(options.relay), stats), stats, options.recover)
            for each in placement.assignments
        ]
        # Spinning would take a core from a worker, or from the thread that ZeroMQ uses with keys.
        keys = any(each.server.key for each in placement.assignments)
        self.poller = Poller(may_spin=not keys and len(self.exchanges) < usable_cores())
        self.submissions = 0
        self._closing = False

    def idle(self) -> bool:
        return all(map(_REPLY, self._queue))

    def unanswered(self) -> list[Request]:
        return [request for request in self._queue if request.reply is None]

    def submit(self, requests: list[Request]) -> None:
        """Queue the requests, and send what can be sent without waiting."""
        # No call comes between these three, so no interrupt can.
        self._queue += requests
        self.submissions += 1
        requests[0].submitted = True
        if self._dispatch():
            self._poll(None)
            self._dispatch()

    def is_quiet(self) -> bool:
        """Whether every shard is idle, and none is in trouble."""
        return not self._watchdogs and all(map(_REPLY, self._queue))

    def begin_all(self, requests: list[Request]) -> None:
        """`submit` for a request to each shard in order, when all is quiet."""
        self._queue = [*requests]
        self.submissions += 1
        for exchange, request in zip(self.exchanges, requests, strict=True):
            exchange.begin(request)

    def wait(self, enough: Callable[[], bool], deadline: Deadline, advice: str) -> None:
        self._dispatch()
        while not enough():
            self._poll(deadline.left())
            self._dispatch()
            if self._watchdogs and any(each.is_catching_up() for each in self._watchdogs.values()):
                deadline.renew()
            elif not deadline.left() and not enough():
                shard = self._queue[0].shard
                watchdog = self._watchdogs.get(shard)
                trouble = watchdog.trouble() if watchdog else State.WORKING.value
                worker = self.exchanges[shard].connection.assignment
                raise timed_out(deadline, f"the {worker} {trouble}", advice)

    def _dispatch(self) -> bool:
        """Give each free shard its next request, and return whether any is left waiting."""
        waiting = False
        self._queue = self.unanswered()
        for request in self._queue:
            exchange = self.exchanges[request.shard]
            if exchange.request is None:
                exchange.begin(request)
            elif exchange.request is not request:
                waiting = True
        return waiting

    def _poll(self, seconds_left: float | None) -> None:
        """Wait a moment, no longer than `seconds_left`, and deal with what has happened.

        With None, take only what has already arrived.
        """
        busy = [k for k, exchange in enumerate(self.exchanges) if exchange.request is not None]
        now = running_time()
        until = now + min(seconds_left or 0.0, _SLICE_SECONDS)
        channels = {}
        watched: list[Watched] = []
        for shard in busy:
            request = self.exchanges[shard].request
            if seconds_left and request and not request.prepared:
                self._use_wait(request)
            until = min(until, self._probe_at(shard))
            if channel := self.exchanges[shard].connection.channel:
                channels[shard], until = channel, min(until, channel.due_at)
                watched += channel.watched()
        if not watched:
            time.sleep(max(0.0, until - now))
        ready = self.poller.poll(watched, until - now)
        for shard, channel in channels.items():
            messages = channel.receive(ready)
            if channel.has_events(ready):
                self._watchdog(shard).on_events(running_time())
            for data in messages:
                self.take_message(shard, data)
        if seconds_left is not None:
            now = running_time()
            for shard in busy:
                if self.exchanges[shard].request is not None and self._probe_at(shard) <= now:
                    self._probe(shard, seconds_left)

    def take_message(self, shard: int, data: bytes) -> None:
        exchange = self.exchanges[shard]
        try:
            if (reply := exchange.take(data)) is not None:
                assert exchange.request is not None
                self._use_reply(exchange.request, reply)
                exchange.finish(reply)
        except EnvServerError as error:
            raise self.give_up_on(shard, error) from error
        if reply is None:
            self._watchdog(shard).on_stray_message(running_time())
        elif shard in self._watchdogs and not self._watchdog(shard).is_needed():
            del self._watchdogs[shard]

    # The rest is for shards that are in trouble.

    def give_up_on(self, shard: int, error: EnvServerError) -> WorkerError:
        """Discard a worker whose reply cannot be used, and return the error for the learner."""
        return self._watchdog(shard).on_bad_reply(error)

    def _watchdog(self, shard: int) -> Watchdog:
        """The shard's watchdog, new if need be, and up to date."""
        if shard not in self._watchdogs:
            exchange, options = self.exchanges[shard], self._options
            snapshots = exchange.supports_snapshots
            policy = Policy(options.timeout, options.recover, options.relay, snapshots)
            self._watchdogs[shard] = Watchdog(
                shard, exchange, self._placement, self._faults, policy
            )
        self._watchdogs[shard].observe()
        return self._watchdogs[shard]

    def _probe_at(self, shard: int) -> float:
        if shard in self._watchdogs:
            return self._watchdog(shard).probe_at
        return self.exchanges[shard].connection.sent_at + recovery.FIRST_PROBE

    def _probe(self, shard: int, seconds_left: float) -> None:
        exchange = self.exchanges[shard]
        try:
            self._watchdog(shard).probe(seconds_left)
        except WorkerError as error:
            # A step stays pending, since other shards have taken it. A query is dropped.
            request = exchange.request
            if request is None or not (self._closing or request.message.header["op"] in _QUERIES):
                raise
            exchange.abandon(error_reply(error))

    def stop_recovering(self) -> None:
        """From here on, the requests of a lost worker fail, and the others go on."""
        self._options, self._closing = replace(self._options, recover=False), True
        self._watchdogs.clear()

    def close(self) -> None:
        for exchange in self.exchanges:
            exchange.connection.close()
