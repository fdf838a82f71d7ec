"""Why a shard is silent, and what to do about it: send again, connect again, relay or replace."""

import logging
import time
from typing import Any

from envserver_client.placement import Placement
from envserver_client.protocol import channel as c
from envserver_client.protocol.channel import Channel, Context
from envserver_client.protocol.errors import (
    AccessError,
    ConnectError,
    EnvServerError,
    WorkerError,
)
from envserver_client.shard_link import ShardLink

log = logging.getLogger("envserver")

ATTEMPTS = 5
"""Workers that one request may use up."""
_FIRST_PROBE = 0.2  # seconds, as are the rest
_LONGEST_PAUSE = 1.0
_QUESTION = 2.0
_RECONNECT = 3.0
_UNREACHABLE = 2.0
_SUSPENDED = 0.5
_HUNG = 3.0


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
        self.recover = recover
        self.relaying = bool(relay)
        self.due = 0.0
        """When to probe."""
        self.trouble = "is still working"
        self._lost = False
        self._cut = self._greeted = self._turned_away = False
        self._attempts = 0
        self._since: dict[str, float] = {}
        """When each symptom that still holds was first seen."""
        self._cpu_seconds = self._took = 0.0
        self._awaited_at = self._resend_at = self._reconnect_at = time.monotonic()
        self._connect()

    def expect(self, now: float) -> None:
        """Start the clock on a message. A slow last reply earns this one more time."""
        self._awaited_at, self._reconnect_at = now, now + _RECONNECT
        self.due = self._resend_at = now + min(max(_FIRST_PROBE, 2 * self._took), _LONGEST_PAUSE)

    def read(self, now: float) -> None:
        """Take a message from the channel, which must have one."""
        assert self.link.channel is not None
        try:
            if not self.link.receive(self.link.channel.socket.recv()):
                return
        except WorkerError:
            self._turned_away, self.due = True, now
            return
        except EnvServerError as error:
            failure = WorkerError(f"The {self._post} could not be recovered: {error}")
            self._discard()
            raise failure from error
        self._took = now - self._awaited_at
        self.expect(now)
        if self._cut:
            self._cut = False
            self._report("cut", f"The connection to the {self._post} was cut, and is made again.")
        if self._since or self._attempts:
            self._since.clear()
            self.trouble = "is still working"
            if self.link.request is None:
                self._attempts = 0

    def hear(self, now: float) -> None:
        """Take in the connection's events."""
        assert self.link.channel is not None
        events = self.link.channel.events()
        if events & c.CUT and self._greeted:
            self._cut, self._greeted, self.due, self._resend_at = True, False, now, now
        if events & c.GREETED:
            self._greeted, self._turned_away = True, False
            if self._cut:
                self.link.send()
        elif events & (c.REFUSED | c.MISMATCH | c.KEY_REFUSED):
            self._turned_away, self.due = True, min(self.due, now + _FIRST_PROBE / 4)

    def probe(self, now: float, deadline: float) -> None:
        budget = min(_QUESTION, max(_FIRST_PROBE, deadline - now))
        try:
            if not self._lost:
                self._diagnose(self._placement.check(self._post, budget), now)
            if self._lost:
                self._replace(budget)
            self._since.pop("silent", None)
        except _GivenUp as error:
            raise WorkerError(str(error)) from None
        except EnvServerError as error:
            self._without_broker(error, now, budget)
        now = time.monotonic()
        self.due = now + min(max(_FIRST_PROBE / 2, (now - self._awaited_at) / 4), _LONGEST_PAUSE)

    def _diagnose(self, report: dict[str, Any], now: float) -> None:
        if fate := report["fate"]:
            if self._attempts >= ATTEMPTS:
                self._attempts = 0
                raise _GivenUp(f"The {self._post} {fate}, after {ATTEMPTS} others had been lost.")
            self._lose(fate, fault=self._post.pid if "busy" in report else "broker")
            return
        # Replacing envs that have no snapshots costs their episodes, so they are given longer.
        patience = _SUSPENDED if self.link.exact else self._timeout / 2
        still = report["cpu_seconds"] == self._cpu_seconds and not report["runnable"]
        self._cpu_seconds = report["cpu_seconds"]
        suspended = self._lasted("suspended", report["suspended"], now)
        hung = self._lasted("hung", still and report["busy"] and self.link.exact, now)
        waiting = report["listening"] and not report["busy"] and not report["suspended"]
        unreached = self._lasted("unreached", waiting and not self._greeted, now)
        self.trouble = "is suspended" if report["suspended"] else "is still working"
        if self.recover and (suspended >= patience or hung >= _HUNG):
            self._lose("was suspended" if suspended else "hung", fault=self._post.pid)
        elif (self._turned_away or unreached >= _UNREACHABLE) and not self.relaying:
            self._fall_back()
        elif waiting:
            self.trouble = "is idle, and its reply has not arrived"
            self._resend(now)

    def _lasted(self, symptom: str, holds: bool, now: float) -> float:
        if not holds:
            self._since.pop(symptom, None)
            return 0.0
        return now - self._since.setdefault(symptom, now)

    def _resend(self, now: float) -> None:
        """Ever more rarely, since the reply may only be large and on a slow road."""
        waited = now - self._awaited_at
        if now >= self._reconnect_at:  # a connection can die with neither end told
            self._reconnect_at = now + waited
            self._connect()
        elif now < self._resend_at:
            return
        self._resend_at = now + waited / 2
        self.link.tally.resends += 1
        self.link.send()

    def _fall_back(self) -> None:
        if self._relay_choice is not None:
            self.trouble = "cannot be reached at its own port, and relay is False"
            if not self._cut:
                raise _GivenUp(f"The {self._post} {self.trouble}.")
            return
        log.info("The %s cannot be reached, so its broker relays.", self._post)
        self.relaying = True
        self._connect()
        self.link.send()

    def _without_broker(self, error: EnvServerError, now: float, budget: float) -> None:
        post = self._post
        self.trouble = f"is silent, and its broker does not help ({str(error).rstrip('.')})"
        gone = isinstance(error, ConnectError) and not self._greeted
        if gone and not self.recover:
            raise WorkerError(f"The {post} was lost with its broker at {post.server.address}.")
        silence = self._lasted("silent", True, now)
        if isinstance(error, AccessError) and silence >= _UNREACHABLE:
            raise error
        if self.recover and (refuge := self._placement.refuge(post.server, silence, budget)):
            if not self._lost:
                self._lose(f"was lost with its broker, and moves to {refuge.address}", "broker")
            post.server, self.relaying = refuge, bool(self._relay_choice)
            self._since.pop("silent", None)
        elif not self._lost:
            self._resend(now)

    def _lose(self, fate: str, fault: object) -> None:
        if not self.recover:
            raise _GivenUp(f"The {self._post} {fate}.")
        self._attempts += 1
        kept = self.link.exact or self.link.opening is None
        outcome = "No step is lost." if kept else "Its episodes end as truncations."
        self._report(fault, f"The {self._post} {fate}. A new one takes over. {outcome}")
        self._discard()

    def _discard(self) -> None:
        self._lost, self._cut = True, False
        self.close()
        self._post.vacate()

    def _replace(self, budget: float) -> None:
        self.close()
        self._placement.staff([self._post], budget)
        self.link.restart()
        self._connect()
        self._lost = False
        self._since.clear()
        self.expect(time.monotonic())
        self.link.send()

    def _report(self, fault: object, text: str) -> None:
        tally, key = self.link.tally, (self._post.server, fault)
        if key not in tally.reported:
            tally.reported.add(key)
            tally.recoveries += 1
            log.warning("%s", text)

    def _connect(self) -> None:
        server = self._post.server
        address = server.address.resolved()
        address = address if self.relaying else address._replace(port=self._post.port)
        old, self.link.channel = self.link.channel, Channel(self._context, address, server.key)
        self._greeted = self._turned_away = False
        if old is not None:
            old.close()

    def close(self) -> None:
        channel, self.link.channel = self.link.channel, None
        if channel is not None:
            channel.close()


class _GivenUp(EnvServerError):
    """The end of trying, as against a broker's error, which is worth another try."""
