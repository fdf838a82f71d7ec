"""Which broker serves each shard of a pool."""

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any, Protocol

from envserver_client.brokers.calls import BrokerClient, HandshakeError, Server
from envserver_client.brokers.capacity import Capacity, default_threads, share_out, survey
from envserver_client.brokers.lease import LeaseKeeper
from envserver_client.errors import (
    ArgumentError,
    ConnectError,
    DeadlineError,
    EnvServerError,
    LimitError,
    NoRoomError,
)
from envserver_client.system.clock import Deadline, running_time
from envserver_client.system.files import reserve_files
from envserver_client.table import divide
from envserver_client.transport import zmtp
from envserver_client.transport.channel import Context

log = logging.getLogger("envserver")

_HELLO_SECONDS = 5.0
_CLOSE_SECONDS = 1.5
_SHORTEST_ASK_SECONDS = 0.1
_FAILURE_MEMORY_SECONDS = 0.3
_SURVEY_SECONDS = 1.0
_ROOM_SECONDS = 0.25
_FILES_A_CHANNEL = 5  # a ZeroMQ socket, its connection and its monitor
_FILES_A_STREAM = 3  # its socket, and the pair by which its thread is woken
_FILES_TO_RECOVER = 16


class Directory(Protocol):
    """Where a pool's brokers are found."""

    patience: float
    """Seconds of a broker's silence before its shards move to another."""

    def servers(self) -> list[Server]:
        """The brokers as they are now."""

    def raise_if_crashed(self) -> None:
        """If a broker that cannot be reached is known to have died of an exception, raise that."""

    def close(self) -> None: ...


@dataclass
class FixedDirectory:
    listed: list[Server]
    patience: float = 3.0

    def servers(self) -> list[Server]:
        return self.listed

    def raise_if_crashed(self) -> None:
        """A daemon's own log says why it ended."""

    def close(self) -> None:
        """It holds nothing."""


def _new_worker_id() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class ShardAssignment:
    """A shard, and the worker that is meant to be serving it."""

    envs: range
    server: Server
    worker: str = field(default_factory=_new_worker_id)
    """A secret: whoever knows it can step the shard."""
    generation: int = 0
    port: int = 0
    pid: int = 0

    def __str__(self) -> str:
        envs = self.envs
        served = f"env {envs[0]}" if len(envs) == 1 else f"envs {envs[0]} to {envs[-1]}"
        return f"worker {self.pid} ({served}, on {self.server.address.host} port {self.port})"


class Placement:
    def __init__(
        self,
        context: Context,
        directory: Directory,
        description: dict[str, Any],
        steps: Callable[[], int],
    ) -> None:
        """Brokers are told the pool's `description`, and how many `steps` it has taken."""
        self._steps = steps
        self.assignments: list[ShardAssignment] = []
        """By shard. Only this class writes to it."""
        self.threads = 1
        """Of each worker."""
        self._context, self._directory, self._description = context, directory, description
        self._token = secrets.token_hex(16)
        self._brokers: dict[Server, BrokerClient] = {}
        self._used: set[Server] = set()
        self._last_started: dict[range, Server] = {}
        """Where each shard last got a worker."""
        self._surveyed: list[Server] = []
        self._survey_expires = 0.0
        self._without_us: list[Capacity] = []
        self._failures: dict[Server, tuple[float, EnvServerError]] = {}
        self._lease = LeaseKeeper(context, self._token)

    def open(
        self, num_workers: int | None, threads: int | None, batch_size: int, deadline: Deadline
    ) -> None:
        """Start the workers. If there is no room, wait for it until the deadline."""
        for tries in count():
            capacities = self._answering(min(deadline.seconds, _HELLO_SECONDS))
            left = deadline.left()
            try:
                self._open(capacities, num_workers, threads, batch_size, deadline, renew=tries > 0)
                return
            except LimitError as error:
                waits = isinstance(error, NoRoomError) and not self._last_started and left > 0
                waits &= not any(each.server.secret for each in capacities)  # that is ours alone
                for each in capacities if waits or not self._used else ():
                    with suppress(EnvServerError):
                        fields = {"pool": self._token, "reason": str(error), "waits": waits}
                        self._ask(
                            each.server, "no_room", _SURVEY_SECONDS, self._description, **fields
                        )
                if tries and not left:
                    raise LimitError(f"{error} It has waited for its whole timeout.") from None
                if not waits:
                    raise
                if not tries:
                    log.warning("%s Waiting for up to %g s.", error, deadline.seconds)
            time.sleep(min(_ROOM_SECONDS, left))

    def _open(
        self,
        capacities: list[Capacity],
        num_workers: int | None,
        threads: int | None,
        batch_size: int,
        deadline: Deadline,
        renew: bool,
    ) -> None:
        """By default the workers' threads fill the cores, and can overlap batches."""
        num_envs = self._description["num_envs"]
        if threads is None:
            most = 1 if num_workers else min(num_envs // 2, batch_size)
            threads = default_threads(capacities, most)
        if num_workers is None:
            capacities = [each.within_memory(threads) for each in capacities]
            filling = sum(min(each.cores, each.free) // threads for each in capacities)
            room = sum(each.free // threads for each in capacities)
            fewest = min(2 if batch_size < num_envs else 1, room)
            num_workers = max(1, min(filling, -(-num_envs // threads)), fewest)
        num_workers = min(num_workers, num_envs)
        self.threads = min(threads, -(-num_envs // num_workers))
        servers = share_out(capacities, num_workers, self.threads)
        connections = len(servers) * (_FILES_A_STREAM if zmtp.AVAILABLE else _FILES_A_CHANNEL)
        to_brokers = 2 * _FILES_A_CHANNEL * len(set(servers))
        reserve_files(connections + to_brokers + _FILES_TO_RECOVER, "This program")
        self.assignments = list(map(ShardAssignment, divide(num_envs, len(servers)), servers))
        self._lease.renew_at(self._servers_in_use())
        for server in dict.fromkeys(servers):
            theirs = [k for k, each in enumerate(servers) if each == server]
            self.start_workers(
                theirs, deadline.seconds if renew else max(deadline.left(), _SHORTEST_ASK_SECONDS)
            )
        if renew:  # the wait for room has not used up the time to start
            deadline.renew()

    def _answering(self, timeout: float) -> list[Capacity]:
        capacities, errors = survey(self._directory.servers(), timeout)
        for error in errors:
            if not isinstance(error, ConnectError | DeadlineError):
                raise error
            self._directory.raise_if_crashed()
        if len(errors) > 1 and not capacities:
            raise ConnectError(f"None of the {len(errors)} brokers answers. {errors[0]}")
        for error in errors:
            if not capacities:
                raise error
            log.warning("Going on without one broker. %s", error)
        return capacities

    def start_workers(self, shards: list[int], timeout: float) -> None:
        """Have the one server of these shards start their workers, unless it already has."""
        wanted = [self.assignments[shard] for shard in shards]
        server = wanted[0].server
        self._used.add(server)
        neighbours = [each.envs for each in self.assignments if each.server == server]
        described = [
            {
                "first": each.envs.start,
                "count": len(each.envs),
                "worker": each.worker,
                "generation": each.generation,
                "slot": neighbours.index(each.envs),
            }
            for each in wanted
        ]
        share = {"slots": len(neighbours), "hosted_envs": sum(map(len, neighbours))}
        share["threads"] = self.threads
        content = {**self._description, **share, "shards": described, "steps": self._steps()}
        answer = self._ask(server, "open", timeout, content, pool=self._token)
        for shard, each, worker in zip(shards, wanted, answer["workers"], strict=True):
            self.assignments[shard] = replace(each, port=worker["port"], pid=worker["pid"])
            self._last_started[each.envs] = server
        self._lease.renew_at(self._servers_in_use())
        self._lease.note_lease(answer["lease"])

    def reassign(self, shard: int, server: Server | None = None) -> None:
        """Give up a shard's worker. Its next is on this server, or on the same one."""
        old = self.assignments[shard]
        self.assignments[shard] = replace(
            old, server=server or old.server, worker=_new_worker_id(), generation=old.generation + 1
        )

    def _servers_in_use(self) -> frozenset[Server]:
        return frozenset(each.server for each in self.assignments)

    def check(self, shard: int, timeout: float) -> dict[str, Any]:
        """What the broker knows of a shard's worker."""
        asked = self.assignments[shard]
        report: dict[str, Any] = self._ask(
            asked.server, "check", timeout, of=asked.worker, pool=self._token
        )
        return report

    @contextmanager
    def copied(self) -> Iterator["Placement"]:
        """A copy with its own connections, which can `check` while this one is in use."""
        other = copy(self)
        other.assignments, other._brokers, other._failures = [*self.assignments], {}, {}
        try:
            yield other
        finally:
            for link in other._brokers.values():
                link.close()

    def failover_target(self, server: Server, silence: float, timeout: float) -> Server | None:
        """Another broker for a shard of one that has been no use for `silence` seconds."""
        if silence < self._directory.patience:
            return None
        with suppress(ArgumentError, ConnectError, DeadlineError):
            others = [each for each in self._directory.servers() if each != server]
            return share_out(self._capacities(others, timeout), 1, self.threads)[0]
        return None

    def _capacities(self, servers: list[Server], timeout: float) -> list[Capacity]:
        """A lost broker's shards share one survey, and each counts those that moved before it."""
        if servers != self._surveyed or running_time() > self._survey_expires:
            started = Counter(self._last_started.values())
            self._without_us = [
                each.with_more(-started[each.server] * self.threads)
                for each in survey(servers, timeout)[0]
            ]
            self._surveyed, self._survey_expires = servers, running_time() + _SURVEY_SECONDS
        ours = Counter(each.server for each in self.assignments)
        return [each.with_more(ours[each.server] * self.threads) for each in self._without_us]

    def _ask(
        self, server: Server, op: str, timeout: float, content: Any = None, **more: Any
    ) -> Any:
        """Every shard of a silent broker asks it the same, and only the first has to wait."""
        if server in self._failures:
            when, error = self._failures[server]
            if running_time() < when + _FAILURE_MEMORY_SECONDS:
                raise error.with_traceback(None)
        if server not in self._brokers:
            self._brokers[server] = BrokerClient(self._context, server)
        try:
            return self._brokers[server].ask(op, timeout, content, **more)
        except DeadlineError as error:
            self._failures[server] = running_time(), error
            raise
        except (ConnectError, HandshakeError):
            self._directory.raise_if_crashed()
            raise

    def close(self, failure: str | None) -> bool:
        """Free the workers, as far as their brokers answer. True if every socket is closed."""
        ended = self._lease.close()
        deadline = running_time() + _CLOSE_SECONDS
        serving = self._servers_in_use()
        for server in self._used:
            with suppress(EnvServerError):
                left = deadline - running_time() if server in serving else 0.0
                wait = max(_SHORTEST_ASK_SECONDS, left)
                self._brokers[server].ask("close", wait, pool=self._token, error=failure or "")
        for link in self._brokers.values():
            link.close()
        self._directory.close()
        return ended
