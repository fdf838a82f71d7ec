"""What to do about a silent shard, as a state machine. It has no socket and reads no clock.

Silence alone proves nothing, since a step may be slow. So a worker is replaced only on its broker's
word, or when the broker is lost as well. Each method takes an event and the time, and most return
the action that the watchdog is to take. docs/recovery.md lists the faults.
"""

import math
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

ATTEMPTS = 5
"""The replacement workers that may die on one request before the client gives up."""

FIRST_PROBE = 0.2
"""The seconds of silence after which the broker is first asked about the worker."""
SHORTEST_PAUSE = 0.05
LONGEST_PAUSE = 1.0

# The seconds for which each state is borne before anything is done about it.
SUSPENDED_SECONDS = 0.5
UNREACHABLE_SECONDS = 2.0
UNANSWERED_SECONDS = 3.0
STALLED_SECONDS = 3.0

# The CPU seconds that an Atari worker may use without progress. Each is many times what is needed.
SPIN_SECONDS = 3.0
_SECONDS_A_FRAME = 0.001
_OTHER_SECONDS, _OTHER_SECONDS_AN_ENV = 60.0, 1.0  # the ale engine makes and restores envs slowly


def cpu_allowance(moves: bool, envs: int, frames: int) -> float:
    """For one request. `moves` is true of a step or a reset, and `frames` is a step's."""
    if moves:
        return SPIN_SECONDS + _SECONDS_A_FRAME * frames
    return _OTHER_SECONDS + _OTHER_SECONDS_AN_ENV * envs


class State(Enum):
    """What is known of the worker. Each value completes "the worker ..." in an error message."""

    WORKING = "is still working"
    STALLED = "is still working, but uses no CPU"
    SUSPENDED = "is suspended"
    IDLE = "is idle, and its reply has not arrived"
    UNREACHABLE = "cannot be reached"
    BROKER_SILENT = "is silent, and its broker does not help"
    LOST = "is lost, and has no replacement yet"
    ORPHANED = "is lost, and its broker does not help"


class Action(Enum):
    WAIT = auto()
    RESEND = auto()
    RECONNECT = auto()
    """Make the connection again, and resend."""
    RELAY = auto()
    """Connect through the broker's port, and resend."""
    REPLACE = auto()
    GIVE_UP = auto()
    REPORT_CRASH = auto()
    """Raise the exception that the worker died of. A new one would most likely meet it too."""


class Decision(NamedTuple):
    action: Action
    reason: str = ""
    """For REPLACE and GIVE_UP: words that complete "the worker ..."."""


class LinkStatus(NamedTuple):
    """What the connection has noted. `Connection` explains each field."""

    connected: bool
    refused: bool
    proven: bool
    relayed: bool
    cpu_allowance: float = math.inf
    """For the message in flight."""


@dataclass(frozen=True)
class Policy:
    timeout: float
    recover: bool
    relay: bool | None
    is_atari: bool


class Recovery:
    def __init__(self, policy: Policy, sent_at: float, latency: float) -> None:
        self.policy = policy
        self.state, self._since = State.WORKING, sent_at
        self._attempts = 0
        self._cpu_seconds = 0.0
        self.on_sent(sent_at, latency, suspect=False)

    @property
    def worker_is_lost(self) -> bool:
        return self.state in (State.LOST, State.ORPHANED)

    def seconds_in_state(self, now: float) -> float:
        return now - self._since

    def _enter(self, state: State, now: float) -> float:
        """Return how long this has been the state, with no other in between."""
        if state is not self.state:
            self.state, self._since = state, now
        return now - self._since

    # What the connection sees

    def on_sent(self, now: float, latency: float, suspect: bool) -> None:
        """A new message is out. If the last reply was slow, this one is allowed longer."""
        self.sent_at = now
        self._progress: tuple[float, float] | None = None
        """The worker's count of progress, and its CPU seconds when that count was first seen."""
        allowance = max(FIRST_PROBE, min(2 * latency, self.policy.timeout / 8))
        self._resend_at = self._reconnect_at = now + allowance
        self.probe_at = now if suspect or self.worker_is_lost else now + FIRST_PROBE

    def on_reply(self, now: float, final: bool) -> None:
        """`final` is false for a reply of a new worker that is still catching up."""
        self._enter(State.WORKING, now)
        if final:
            self._attempts = 0

    def on_cut(self, now: float) -> None:
        self.probe_at = now

    def on_refused(self, now: float) -> None:
        self.probe_at = min(self.probe_at, now + SHORTEST_PAUSE)

    # What the broker says

    def on_report(self, report: dict[str, Any], link: LinkStatus, now: float) -> Decision:
        """`report` is the broker's answer to `check`."""
        if report.get("exception"):
            return Decision(Action.REPORT_CRASH)
        if report["fate"]:
            return self._lose(report["fate"], now)
        if report["suspended"]:
            # Replacing envs that have no snapshots costs their episodes, so they are given longer.
            policy = self.policy
            patience = SUSPENDED_SECONDS if policy.is_atari else policy.timeout / 2
            if self._enter(State.SUSPENDED, now) >= patience and policy.recover:
                return self._lose("was suspended", now)
            return Decision(Action.WAIT)
        if report["busy"] or not report["listening"]:
            return self._watch_progress(report, link, now)
        return self._repair_connection(link, now)

    def _watch_progress(self, report: dict[str, Any], link: LinkStatus, now: float) -> Decision:
        """Atari never waits for anything, so a worker that does has hung. Other envs may sleep."""
        atari = self.policy.is_atari
        still = report["cpu_seconds"] == self._cpu_seconds and not report["runnable"]
        self._cpu_seconds = report["cpu_seconds"]
        lasted = self._enter(State.STALLED if still else State.WORKING, now)
        if atari and still and report["busy"] and lasted >= STALLED_SECONDS:
            return self._lose("hung", now)
        if atari and self._spins(report, link.cpu_allowance):
            return self._lose("was spinning without progress", now)
        return Decision(Action.WAIT)

    def _spins(self, report: dict[str, Any], allowance: float) -> bool:
        """Each replacement is allowed twice as long, in case the request is only very slow."""
        if self._progress is None or self._progress[0] != report["progress"]:
            self._progress = report["progress"], self._cpu_seconds
        return self._cpu_seconds - self._progress[1] > allowance * 2.0**self._attempts

    def _repair_connection(self, link: LinkStatus, now: float) -> Decision:
        """The worker is idle, so the request or its reply has gone astray."""
        reached = link.connected and not link.refused
        lasted = self._enter(State.IDLE if reached else State.UNREACHABLE, now)
        closed = lasted >= UNREACHABLE_SECONDS or (link.refused and not link.proven)
        if reached or link.relayed or not closed:
            return self._retry(now)
        if self.policy.relay is None:
            return Decision(Action.RELAY)
        if link.proven:
            return self._retry(now)
        return Decision(Action.GIVE_UP, "cannot be reached at its port, and relay is False")

    def on_broker_failure(self, now: float) -> Decision:
        """The broker did not answer, or could not start a worker."""
        if self.worker_is_lost:
            self._enter(State.ORPHANED, now)
            return Decision(Action.WAIT)
        self._enter(State.BROKER_SILENT, now)
        return self._retry(now)

    def _retry(self, now: float) -> Decision:
        """Send again, ever more rarely, since the reply may only be large and on a slow link.

        A connection can die with neither end told. But a slow worker that has only just answered
        is idle too, so the state must have lasted a while before the connection is made again.
        """
        waited, timeout = now - self.sent_at, self.policy.timeout
        action = Action.RESEND
        if self.seconds_in_state(now) >= UNANSWERED_SECONDS and now >= self._reconnect_at:
            self._reconnect_at, action = now + min(waited, timeout / 2), Action.RECONNECT
        elif now < self._resend_at:
            return Decision(Action.WAIT)
        self._resend_at = now + min(waited, timeout / 8)
        return Decision(action)

    def _lose(self, fate: str, now: float) -> Decision:
        if not self.policy.recover:
            return Decision(Action.GIVE_UP, fate)
        if self._attempts >= ATTEMPTS:
            self._attempts = 0
            return Decision(Action.GIVE_UP, f"{fate}, after {ATTEMPTS} others had been lost")
        return Decision(Action.REPLACE, fate)

    # What the watchdog has done

    def on_discarded(self, now: float) -> None:
        self._enter(State.LOST, now)

    def on_replaced(self, now: float) -> None:
        self._attempts += 1  # not at the decision, which a Ctrl-C may cause to be made again
        self._enter(State.WORKING, now)

    def on_probed(self, now: float) -> None:
        """The longer the silence, the more rarely the broker is asked."""
        self.probe_at = now + min(max(SHORTEST_PAUSE, (now - self.sent_at) / 4), LONGEST_PAUSE)
