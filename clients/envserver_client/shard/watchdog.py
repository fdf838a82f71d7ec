"""Why a shard is silent, and what to do about it: send again, connect again, relay or replace.

Silence alone proves nothing, since a step may be slow. So a worker is replaced only on its broker's
word, or when the broker is lost as well.
"""

import logging
import time
from typing import Any

from envserver_client.brokers.calls import HandshakeError
from envserver_client.brokers.placement import Placement
from envserver_client.protocol import channel as c
from envserver_client.protocol.channel import Channel, Context
from envserver_client.protocol.errors import AccessError, ConnectError, EnvServerError, WorkerError
from envserver_client.shard.client import ShardLink

log = logging.getLogger("envserver")

ATTEMPTS = 5
"""Workers that one request may use up."""

# In seconds: how often to ask the broker, and how long to wait for its answer.
_FIRST_PROBE = 0.2
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_QUESTION = 2.0
# In seconds: how long each symptom is borne.
_SUSPENDED = 0.5
_UNREACHABLE = 2.0
_UNANSWERED = 3.0
_HUNG = 3.0

_WORKING = "is still working"


class Watchdog:
    def __init__(
        self,
        link: ShardLink,
        context: Context,
        placement: Placement,
        timeout: float,
        recover: bool,
        relay: bool | None,
    ) -> None:
        self.link, self._post = link, link.post
        self._context, self._placement = context, placement
        self._timeout, self._relay_choice = timeout, relay
        self.recover, self.relaying = recover, bool(relay)
        self.due = 0.0
        """When to probe."""
        self.trouble = _WORKING
        """What is known of the silence, for an error message."""
        self._lost = False
        """Whether the worker is given up, and a new one is yet to be started."""
        self._cut = False
        """Whether the connection broke, and no reply has come over a new one."""
        self._turned_away = False
        """Whether the port is closed to us, or someone else answers there."""
        self._proven = False
        """Whether a worker of this broker has ever answered."""
        self._attempts = 0
        self._since: dict[str, float] = {}
        """When each symptom that still holds was first seen."""
        self._cpu_seconds = 0.0
        self._allowance = _FIRST_PROBE
        """How long a reply may be on its way. A slow reply earns the next one more."""
        self._answered_at = time.monotonic()
        self._connect()
        self.expect(self._answered_at)

    def expect(self, now: float) -> None:
        """Start the clock on a message."""
        self._awaited_at = now
        self._resend_at = self._reconnect_at = now + self._allowance
        self.due = now if self._cut or self._lost else now + _FIRST_PROBE

    def read(self, now: float) -> None:
        """Take a message from the channel, which must have one."""
        link, channel = self.link, self.link.channel
        assert channel is not None
        try:
            if not link.receive(channel.socket.recv()):
                return
        except WorkerError:
            self._turned_away, self.due = True, min(self.due, now + _SHORTEST_PAUSE)
            return
        except EnvServerError as error:
            failure = WorkerError(f"The {self._post} is of no use: {error}")
            self._discard()
            raise failure from error
        if self._cut and channel.connected:  # or else these were a dying worker's last words
            self._cut = False
            self._report("cut", f"The connection to the {self._post} was cut, and is made again.")
            now = time.monotonic()
        took = now - self._awaited_at
        self._allowance = max(_FIRST_PROBE, min(2 * took, self._timeout / 8))
        self._answered_at, self._proven, self.trouble = now, True, _WORKING
        self._since.clear()
        if link.request is None:
            self._attempts = 0
        else:  # a new worker is catching up
            self.expect(now)

    def hear(self, now: float) -> None:
        """Take in the connection's events."""
        channel = self.link.channel
        assert channel is not None
        was_connected = channel.connected
        events = channel.events()
        if events & c.CUT and (was_connected or events & c.GREETED):
            self._cut, self.due = True, now
        if channel.connected:
            self._turned_away = False
            if self._cut:
                self._send_again()
        elif events & (c.REFUSED | c.MISMATCH | c.KEY_REFUSED) and not self._turned_away:
            self._turned_away, self.due = True, min(self.due, now + _SHORTEST_PAUSE)

    def probe(self, now: float, deadline: float) -> None:
        """Ask the broker after the worker, and act on it. Raises when there is no more to try."""
        budget = min(_QUESTION, max(_FIRST_PROBE, deadline - now))
        try:
            if not self._lost:
                self._diagnose(self._placement.check(self._post, budget), now)
            if self._lost:
                self._replace(budget)
            self._since.pop("brokerless", None)
        except _GivenUp as error:
            raise WorkerError(str(error)) from None
        except EnvServerError as error:
            self._without_broker(error, now, budget)
        now = time.monotonic()
        self.due = now + min(max(_SHORTEST_PAUSE, (now - self._awaited_at) / 4), _LONGEST_PAUSE)

    def _diagnose(self, report: dict[str, Any], now: float) -> None:
        if fate := report["fate"]:
            self._lose(fate, "worker" if "busy" in report else "broker")
        elif report["suspended"]:
            self.trouble = "is suspended"
            # Replacing envs that have no snapshots costs their episodes, so they are given longer.
            patience = _SUSPENDED if self.link.exact else self._timeout / 2
            if self._lasted("suspended", now) >= patience and self.recover:
                self._lose("was suspended", "worker")
        elif report["busy"] or not report["listening"]:
            self._watch_work(report, now)
        else:
            self._mend_road(now)

    def _watch_work(self, report: dict[str, Any], now: float) -> None:
        """Atari never waits for anything, so a worker that does has hung. Other envs may sleep."""
        still = report["cpu_seconds"] == self._cpu_seconds and not report["runnable"]
        self._cpu_seconds = report["cpu_seconds"]
        if not (still and report["busy"]):
            self.trouble = _WORKING
            self._since.clear()
            return
        self.trouble = f"{_WORKING}, but uses no CPU"
        if self._lasted("hung", now) >= _HUNG and self.link.exact:
            self._lose("hung", "worker")

    def _mend_road(self, now: float) -> None:
        """The worker is idle, so the request or its reply has gone astray."""
        reached = self._connected and not self._turned_away
        self.trouble = "is idle, and its reply has not arrived" if reached else "cannot be reached"
        lasted = self._lasted("idle" if reached else "unreached", now)
        closed = lasted >= _UNREACHABLE or (self._turned_away and not self._proven)
        if reached or self.relaying or not closed:
            self._retry(now, lasted)
        elif self._relay_choice is None:
            log.info("The %s cannot be reached, so its broker relays.", self._post)
            self.relaying = True
            self._connect()
            self.link.send()
        elif self._proven:
            self._retry(now, lasted)
        else:
            raise _GivenUp(f"The {self._post} cannot be reached at its port, and relay is False.")

    def _without_broker(self, error: EnvServerError, now: float, budget: float) -> None:
        post = self._post
        # A tunnel to a broker that is down accepts a connection, and then fails the handshake.
        down = isinstance(error, ConnectError | HandshakeError)
        if isinstance(error, AccessError) and not down:
            raise error
        if down and not self._connected and not self.recover:
            raise WorkerError(f"The {post} was lost with its broker at {post.server.address}.")
        self.trouble = f"is silent, and its broker does not help ({str(error).rstrip('.')})"
        silence = self._lasted("brokerless", now)
        if self.recover and (refuge := self._placement.refuge(post.server, silence, budget)):
            if not self._lost:
                self._announce(f"was lost with its broker, moving to {refuge.address}", "broker")
            self._discard()
            post.server, self.relaying, self._proven = refuge, bool(self._relay_choice), False
            self._since.clear()
        elif not self._lost:
            self._retry(now, silence)

    @property
    def _connected(self) -> bool:
        return self.link.channel is not None and self.link.channel.connected

    def _lasted(self, symptom: str, now: float) -> float:
        """How long this has been the trouble, with no other in between."""
        self._since = {symptom: self._since.get(symptom, now)}
        return now - self._since[symptom]

    def _retry(self, now: float, lasted: float) -> None:
        """Ever more rarely, since the reply may only be large and on a slow road.

        A connection can die with neither end told. But a slow worker that has only just answered
        is idle too, so the trouble must have `lasted` before the connection is made again.
        """
        waited = now - self._awaited_at
        if lasted >= _UNANSWERED and now >= self._reconnect_at:
            self._reconnect_at = now + min(waited, self._timeout / 2)
            self._cut = self._cut or self._connected
            self._connect()
        elif now < self._resend_at:
            return
        self._resend_at = now + min(waited, self._timeout / 8)
        self._send_again()

    def _send_again(self) -> None:
        self.link.tally.resends += 1
        self.link.send()

    def _lose(self, fate: str, fault: str) -> None:
        if not self.recover:
            raise _GivenUp(f"The {self._post} {fate}.")
        if self._attempts >= ATTEMPTS:
            self._attempts = 0
            raise _GivenUp(f"The {self._post} {fate}, after {ATTEMPTS} others had been lost.")
        self._attempts += 1
        self._announce(fate, fault)
        self._discard()

    def _announce(self, fate: str, fault: str) -> None:
        kept = self.link.exact or self.link.opening is None
        outcome = "No step is lost." if kept else "Its episodes end as truncations."
        self._report(fault, f"The {self._post} {fate}. A new one takes over. {outcome}")

    def _report(self, fault: str, text: str) -> None:
        """A cut or a lost broker strikes many shards, and is one fault to all that were silent."""
        tally, key = self.link.tally, (self._post.server, fault)
        if fault == "worker" or tally.reported_at.get(key, 0.0) <= self._answered_at:
            tally.reported_at[key] = time.monotonic()
            tally.recoveries += 1
            log.warning("%s", text)

    def _discard(self) -> None:
        self._lost, self._cut = True, False
        self.close()
        self._post.vacate()

    def _replace(self, budget: float) -> None:
        if not self.recover:
            raise _GivenUp(f"The {self._post} is lost.")
        self.close()
        self._placement.staff([self._post], budget)
        self.link.restart()
        self._connect()
        self._lost, self.trouble = False, _WORKING
        self._since.clear()
        self.expect(time.monotonic())
        self.link.send()

    def _connect(self) -> None:
        server = self._post.server
        address = server.address.resolved()
        address = address if self.relaying else address._replace(port=self._post.port)
        old, self.link.channel = self.link.channel, Channel(self._context, address, server.key)
        self._turned_away = False
        if old is not None:
            old.close()

    def close(self) -> None:
        channel, self.link.channel = self.link.channel, None
        if channel is not None:
            channel.close()


class _GivenUp(EnvServerError):
    """The end of trying, as against a broker's error, which is worth another try."""
