"""The loop that sends requests to the workers, and waits for their replies."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from envserver_client.brokers.placement import Placement
from envserver_client.errors import EnvServerError, WorkerError
from envserver_client.pool.base import ClientOptions, Stats, timed_out
from envserver_client.protocol.messages import Message
from envserver_client.remote import recovery
from envserver_client.remote.connection import Connection
from envserver_client.remote.exchange import Exchange, Request
from envserver_client.remote.recovery import Policy, State
from envserver_client.remote.watchdog import FaultLog, Watchdog
from envserver_client.system.clock import Deadline, running_time
from envserver_client.system.machine import usable_cores
from envserver_client.transport import zmtp
from envserver_client.transport.channel import Context
from envserver_client.transport.polling import Poller, Watched

_SLICE_SECONDS = 0.05  # a signal that another thread took is noticed only between polls
_QUERIES = ("call", "snapshot")


class Dispatcher:
    def __init__(
        self,
        context: Context,
        placement: Placement,
        options: ClientOptions,
        stats: Stats,
        use_reply: Callable[[Request, Message], None],
    ) -> None:
        """`use_reply` gets each reply as it arrives, while other shards may still be working."""
        self._placement, self._options = placement, options
        self._use_reply = use_reply
        self._faults = FaultLog(stats)
        self._arrivals: deque[Request] = deque()
        """Requests that have just been submitted."""
        self._backlog: dict[int, deque[Request]] = {}
        """By shard, those that wait for room among the ones in flight."""
        self._attend_at = 0.0
        """When to look next for shards that are late, and at the deadline."""
        self._watchdogs: dict[int, Watchdog] = {}
        """By shard, for those that are in trouble."""
        self.exchanges = [
            Exchange(Connection(context, each, bool(options.relay), stats), stats, options.recover)
            for each in placement.assignments
        ]
        # A client that spun would take a core from a pool that fills the machine.
        may_spin = len(self.exchanges) * placement.threads < usable_cores()
        self._poller = zmtp.Poller(may_spin) if zmtp.AVAILABLE else Poller()
        self._closing = False

    def idle(self) -> bool:
        in_flight = (exchange.flight for exchange in self.exchanges)
        return not (self._arrivals or self._backlog or any(in_flight))

    def unanswered(self) -> list[Request]:
        in_flight = (exchange.flight for exchange in self.exchanges)
        return list(dict.fromkeys(chain(*in_flight, *self._backlog.values(), self._arrivals)))

    def submit(self, requests: list[Request]) -> None:
        """Queue the requests, and send what can be sent without waiting."""
        # No call comes between these two, so no interrupt can.
        self._arrivals += requests
        requests[0].submitted = True
        self._dispatch()
        if self._backlog:
            self._poll(0.0)
            self._dispatch()

    def wait(
        self, enough: Callable[[], bool], deadline: Callable[[], Deadline], advice: str
    ) -> None:
        while True:
            if self._arrivals or self._backlog:
                self._dispatch()
            if enough():
                return
            now = self._poll(_SLICE_SECONDS)
            if now >= self._attend_at or self._watchdogs:
                self._attend_at = now + _SLICE_SECONDS
                self._attend(enough, deadline(), advice)

    def _dispatch(self) -> None:
        """Send what the shards have room for. An interrupt may have left this half done."""
        arrivals, backlog = self._arrivals, self._backlog
        while arrivals:
            request = arrivals[0]
            exchange = self.exchanges[request.shard]
            if request in exchange.flight:
                pass
            elif request.shard not in backlog and exchange.has_room(request):
                exchange.begin(request)
            else:
                queue = backlog.setdefault(request.shard, deque())
                if not queue or queue[-1] is not request:
                    queue.append(request)
            arrivals.popleft()
        for shard, queue in list(backlog.items()) if backlog else ():
            exchange = self.exchanges[shard]
            while queue and (queue[0] in exchange.flight or exchange.has_room(queue[0])):
                if queue[0] not in exchange.flight:
                    exchange.begin(queue[0])
                queue.popleft()
            if not queue:
                del backlog[shard]

    def _poll(self, seconds: float) -> float:
        """Wait no longer than this for replies, and take them. Returns when they came."""
        busy = []
        watched: list[Watched] = []
        for shard, exchange in enumerate(self.exchanges):
            if exchange.flight and (channel := exchange.connection.channel):
                busy.append((shard, exchange, channel))
                watched += (own := channel.watched())
                if not own:
                    seconds = min(seconds, channel.due_at - running_time())
        if seconds:
            for _, exchange, _ in busy:
                if not (request := exchange.flight[0]).prepared and request.target:
                    request.prepared = True
                    request.target.prepare()
        if self._watchdogs:
            probes = (self._probe_at(k) for k in [*self._watchdogs] if self.exchanges[k].flight)
            seconds = min(seconds, min(probes, default=math.inf) - running_time())
        if not watched:
            time.sleep(max(0.0, seconds))
        ready, now = self._poller.poll(watched, seconds), running_time()
        for shard, exchange, channel in busy:
            messages = channel.receive(ready)
            if (self._watchdogs or not messages) and channel.has_events(ready):
                self._watchdog(shard).on_events(now)
            for data in messages:
                try:
                    answered = exchange.take(data, now, self._use_reply)
                except EnvServerError as error:
                    raise self._watchdog(shard).on_bad_reply(error) from error
                if not answered:
                    self._watchdog(shard).on_stray_message(now)
                elif shard in self._watchdogs and not self._watchdog(shard).is_needed():
                    del self._watchdogs[shard]
        return now

    def _attend(self, enough: Callable[[], bool], deadline: Deadline, advice: str) -> None:
        """Ask about the shards that are late, and raise an error at the deadline."""
        for shard, exchange in enumerate(self.exchanges):
            if exchange.flight and self._probe_at(shard) <= running_time():
                self._probe(shard, deadline.left())
        if any(each.is_catching_up() for each in self._watchdogs.values()):
            deadline.renew()
        elif not deadline.left() and not enough():
            shard = self.unanswered()[0].shard
            watchdog = self._watchdogs.get(shard)
            trouble = watchdog.trouble() if watchdog else State.WORKING.value
            worker = self.exchanges[shard].connection.assignment
            raise timed_out(deadline, f"the {worker} {trouble}", advice)

    # The rest is for shards that are in trouble.

    def _watchdog(self, shard: int) -> Watchdog:
        """The shard's watchdog, new if need be, and up to date."""
        if shard not in self._watchdogs:
            exchange, options = self.exchanges[shard], self._options
            policy = Policy(options.timeout, options.recover, options.relay, exchange.is_atari)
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
            flight = exchange.flight
            if not flight or not (self._closing or flight[0].message.header["op"] in _QUERIES):
                raise
            exchange.abandon(error)

    def stop_recovering(self) -> None:
        """From here on, the requests of a lost worker fail, and the others go on."""
        self._options, self._closing = replace(self._options, recover=False), True
        self._watchdogs.clear()

    def close(self) -> None:
        for exchange in self.exchanges:
            exchange.connection.close()
            exchange.flight = ()
        self._arrivals.clear()
        self._backlog.clear()
