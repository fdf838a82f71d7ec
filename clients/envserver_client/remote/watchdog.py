"""Carries out the recovery of one shard: it asks the broker, and does what `Recovery` decides.

A healthy shard has no watchdog. One is made when a reply is late or the connection has news, and it
is dropped when the shard answers again.
"""

import logging

from envserver_client.brokers.calls import HandshakeError, Server
from envserver_client.brokers.placement import Placement
from envserver_client.brokers.processes import Crash
from envserver_client.errors import (
    AccessError,
    ConnectError,
    CrashError,
    EnvServerError,
    EvictedError,
    RemoteError,
    WorkerError,
)
from envserver_client.pool.base import Stats
from envserver_client.remote import recovery
from envserver_client.remote.exchange import Exchange
from envserver_client.remote.recovery import Action, Decision, LinkStatus, Policy, Recovery, State
from envserver_client.system.clock import running_time

log = logging.getLogger("envserver")

_BROKER_SECONDS = 2.0
"""The longest wait for one answer of the broker."""


class FaultLog:
    """Warns of faults, and counts them.

    A cut or a lost broker strikes many shards, and is one fault to all that were then silent.
    """

    def __init__(self, stats: Stats) -> None:
        self._stats = stats
        self._reported_at: dict[tuple[Server, str], float] = {}

    def report(self, server: Server, kind: str, text: str, silent_since: float, at: float) -> None:
        if kind == "worker" or self._reported_at.get((server, kind), 0.0) <= silent_since:
            self._reported_at[server, kind] = at
            self._stats.recoveries += 1
            log.warning("%s", text)

    def count_resend(self) -> None:
        self._stats.resends += 1


class Watchdog:
    def __init__(
        self, shard: int, exchange: Exchange, placement: Placement, faults: FaultLog, policy: Policy
    ) -> None:
        self._shard, self._exchange, self._placement = shard, exchange, placement
        self._faults, self._policy = faults, policy
        self._connection = connection = exchange.connection
        self._recovery = Recovery(policy, connection.sent_at, connection.latency)
        self._silent_since = connection.answered_at
        self._broker_error = ""

    @property
    def probe_at(self) -> float:
        return self._recovery.probe_at

    @property
    def _worker(self) -> str:
        return str(self._connection.assignment)

    def trouble(self) -> str:
        """What is known of the silence, for an error message."""
        state = self._recovery.state
        if state in (State.BROKER_SILENT, State.ORPHANED):
            return f"{State.BROKER_SILENT.value} ({self._broker_error})"
        return str(state.value)

    def is_catching_up(self) -> bool:
        """Whether a new Atari worker is replaying, and making progress."""
        working = self._recovery.state is State.WORKING and self._policy.is_atari
        return working and self._exchange.is_catching_up

    def is_needed(self) -> bool:
        unsettled = self._connection.cut or self._recovery.worker_is_lost
        return unsettled or bool(self._exchange.flight)

    def observe(self) -> None:
        """Tell the state machine of any reply or new message since the last call."""
        connection, machine = self._connection, self._recovery
        if connection.answered_at != self._silent_since:
            if connection.cut and connection.connected:  # or else the worker died after replying
                connection.note_mended()
                text = f"The connection to the {self._worker} was cut, and is made again."
                self._report("cut", text, connection.answered_at)
            if not machine.worker_is_lost:
                machine.on_reply(connection.answered_at, final=not self._exchange.flight)
            self._silent_since = connection.answered_at
        if connection.sent_at != machine.sent_at:
            machine.on_sent(connection.sent_at, connection.latency, suspect=connection.cut)

    def on_stray_message(self, now: float) -> None:
        if self._connection.refused:
            self._recovery.on_refused(now)

    def on_events(self, now: float) -> None:
        connection = self._connection
        was_refused = connection.refused
        if connection.read_events():
            self._recovery.on_cut(now)
        if connection.connected and connection.cut:
            self._resend()
        elif connection.refused and not was_refused:
            self._recovery.on_refused(now)

    def on_bad_reply(self, error: EnvServerError) -> WorkerError:
        """Give up a worker whose reply cannot be used, and return the error for the learner."""
        failure = WorkerError(f"The {self._worker} is of no use: {error}")
        self._discard()
        return failure

    def probe(self, seconds_left: float) -> None:
        """Ask the broker about the worker, and act on it. Raises when there is no more to try."""
        now, machine = running_time(), self._recovery
        budget = min(_BROKER_SECONDS, max(recovery.FIRST_PROBE, seconds_left))
        try:
            if not machine.worker_is_lost:
                report = self._placement.check(self._shard, budget)
                decision = machine.on_report(report, self._link_status(), now)
                if decision.action is Action.REPORT_CRASH:
                    crash = Crash(*report["exception"]).error(f"The {self._worker}")
                    self._discard()
                    raise crash
                self._act(decision, "worker" if "busy" in report else "broker")
            if machine.worker_is_lost:
                self._replace(budget)
        except _GivenUp as error:
            raise WorkerError(str(error)) from None
        except (CrashError, EvictedError, RemoteError):
            raise
        except EnvServerError as error:
            self._on_broker_failure(error, now, budget)
        machine.on_probed(running_time())

    def _link_status(self) -> LinkStatus:
        link, exchange = self._connection, self._exchange
        envs = len(link.assignment.envs)
        frames = envs * exchange.setup.frame_skip if exchange.setup else 0
        allowance = recovery.cpu_allowance(exchange.is_moving, envs, frames)
        return LinkStatus(link.connected, link.refused, link.proven, link.relayed, allowance)

    def _act(self, decision: Decision, fault: str) -> None:
        connection = self._connection
        match decision.action:
            case Action.RESEND:
                self._resend()
            case Action.RECONNECT:
                connection.reopen()
                self._resend()
            case Action.RELAY:
                log.info("The %s cannot be reached, so its broker relays.", self._worker)
                connection.open(connection.assignment, relayed=True)
                self._exchange.send()
            case Action.REPLACE:
                self._announce(decision.reason, fault)
                self._discard()
            case Action.GIVE_UP:
                raise _GivenUp(f"The {self._worker} {decision.reason}.")

    def _on_broker_failure(self, error: EnvServerError, now: float, budget: float) -> None:
        machine, recover = self._recovery, self._policy.recover
        # A tunnel to a broker that is down accepts a connection, and then fails the handshake.
        down = isinstance(error, ConnectError | HandshakeError)
        if isinstance(error, AccessError) and not down:
            raise error
        server = self._placement.assignments[self._shard].server
        if down and not self._connection.connected and not recover:
            raise WorkerError(f"The {self._worker} was lost with its broker at {server.address}.")
        self._broker_error = str(error).rstrip(".")
        decision = machine.on_broker_failure(now)
        silence = machine.seconds_in_state(now)
        if recover and (target := self._placement.failover_target(server, silence, budget)):
            if not machine.worker_is_lost:
                self._announce(f"was lost with its broker, moving to {target.address}", "broker")
            self._discard(target)
        else:
            self._act(decision, "broker")

    def _resend(self) -> None:
        self._faults.count_resend()
        self._exchange.send()

    def _announce(self, fate: str, fault: str) -> None:
        setup = self._exchange.setup
        kept = setup is None or setup.is_atari
        outcome = "No step is lost." if kept else "Its episodes end as truncations."
        sequel = "" if self._exchange.changes.gap else f" A new one takes over. {outcome}"
        text = f"The {self._worker} {fate}.{sequel}"
        self._report(fault, text, running_time())

    def _report(self, kind: str, text: str, at: float) -> None:
        server = self._connection.assignment.server
        self._faults.report(server, kind, text, self._silent_since, at)

    def _discard(self, new_server: Server | None = None) -> None:
        self._recovery.on_discarded(running_time())
        self._connection.close()
        self._placement.reassign(self._shard, new_server)

    def _replace(self, budget: float) -> None:
        if not self._policy.recover:
            raise _GivenUp(f"The {self._worker} is lost.")
        if gap := self._exchange.changes.gap:
            raise _GivenUp(
                f"The {self._worker} is lost, and a new one might have other settings: {gap}. "
                "Open a new pool, and set its envs up again."
            )
        connection = self._connection
        connection.close()
        self._placement.start_workers([self._shard], budget)
        assignment = self._placement.assignments[self._shard]
        moved = assignment.server != connection.assignment.server
        self._exchange.restart()
        connection.open(assignment, bool(self._policy.relay) if moved else connection.relayed)
        self._recovery.on_replaced(running_time())
        self.observe()
        self._exchange.send()


class _GivenUp(EnvServerError):
    """The end of trying, as against a broker's error, which is worth another try."""
