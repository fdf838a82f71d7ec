"""Opening and closing a broker's pools, and giving their shards workers."""

import hashlib
import logging
import time
from itertools import count
from typing import Any, NamedTuple

from envserver.broker.config import Config
from envserver.broker.leases import Leases
from envserver.broker.pools import HostedPool, HostedShard, Place
from envserver.broker.requests import (
    PoolRequest,
    ShardRequest,
    Share,
    read_pool,
    read_shards,
    read_share,
)
from envserver.broker.room import Room
from envserver.broker.status import ended_status
from envserver.broker.supervisor import Supervisor, WorkerProcess
from envserver.monitoring import meter as m
from envserver.monitoring.figures import CpuUsage, format_duration, printable
from envserver.monitoring.history import History
from envserver.monitoring.meter import Meter
from envserver.monitoring.saved_run import CLOSED, FAILED, LOST, SavedRun
from envserver.system import assign_cores
from envserver_client.errors import DRAINING, EvictedError, LimitError, ProtocolError

log = logging.getLogger(__name__)

_SAVE_SECONDS = 2.0
_RUN_DIGITS = 16
_LOST_LEASE = "It lost its lease: the learner was silent for {:g} s, as when it is killed."
DAEMON_STOPPED = "The daemon stopped."
_EVICTED = "The operator closed this pool."
_REVOKED = "Its key was revoked."
_LONGEST_OUTAGE = 600.0
"""A daemon that has been down for longer keeps no places, since few learners will have waited."""


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


class Caller(NamedTuple):
    client: str = ""
    """As in `HostedPool`."""
    user: str = ""
    key: str | None = None


_NOBODY = Caller()


class PoolRegistry:
    """The open pools. The time is always an argument."""

    def __init__(self, supervisor: Supervisor, config: Config, history: History, port: int) -> None:
        self._supervisor, self._config, self.history = supervisor, config, history
        self._port, self._next_save = port, 0.0
        self._leases = Leases(config.lease)
        self._numbers = count(1)
        self.pools: dict[str, HostedPool] = {}
        """By the token that their client chose."""
        self.shards: dict[str, HostedShard] = {}
        """The shards of all pools, by the id of their worker."""
        self.closed_steps = 0
        """The steps taken by pools that have closed."""
        self.room = Room(config, self._places)
        self._kept = {
            run.summary["run"]: run
            for run in history.ended_since(time.time() - max(_LONGEST_OUTAGE, config.lease))
            if run.state.get("place", [None])[0] == port
        }
        """The runs that an earlier daemon left. They keep their places for one lease."""
        self._kept_until: float | None = None

    def open(
        self, token: str, content: object, now: float, caller: Caller = _NOBODY
    ) -> list[WorkerProcess]:
        """Give each shard of an `open` request a worker, in place of any of an older generation.

        A request that is repeated, or that arrives after a newer one, starts no worker.
        """
        self.check_not_evicted(token)
        pool = self.pools.get(token) or self._revived(token, now, caller)
        if pool is None and self.room.draining:
            raise LimitError(DRAINING)
        request = pool.request if pool else read_pool(content, caller.user)
        shards = read_shards(content, request.num_envs)
        share, client = (
            read_share(content, request.num_envs, shards),
            caller.client or _digest(token),
        )
        hosted_now = pool.shards if pool else {}
        if any(each.threads != share.threads for each in hosted_now.values()):
            raise ProtocolError("All workers of a pool must have the same number of threads.")
        added = sum(each.envs.start not in hosted_now for each in shards)
        spare = pool.place.threads - len(hosted_now) * share.threads if pool else 0
        self.room.check(added, spare, pool.client if pool else client, share)
        pinned = share.pin_workers and self._config.pin_workers and share.threads == 1
        cores = assign_cores(share.workers) if pinned else [None] * share.workers
        if pool is None:
            pool = self.pools[token] = self._new_pool(token, request, client, now)
        pool.key, pool.kept = (
            caller.key,
            min(pool.kept, Place(share.workers * share.threads, share.envs)),
        )
        pool.host(share.envs, share.pool_steps)
        self._leases.grant(token, now)
        try:
            for shard in shards:
                hosted = pool.shards.get(shard.envs.start)
                if hosted is None or shard.generation > hosted.generation:
                    self._start_worker(pool, shard, share, cores[shard.slot], now)
        except BaseException as error:
            if not (pool.shards or pool.kept.threads):
                self.close(token, now, FAILED, str(error))
            raise
        self._save_open(pool, now)  # with its place, in case the daemon is killed at once
        return [pool.shards[shard.envs.start].worker for shard in shards]

    def _run_of(self, token: str) -> str:
        return _digest(f"{self._port} {token}")[:_RUN_DIGITS]

    def check_not_evicted(self, token: str) -> None:
        saved = None if token in self.pools else self.history.find(self._run_of(token))
        if saved and saved.state.get("evicted"):
            raise EvictedError(f"{_EVICTED} Ask them why, before you open another.")

    def _revived(self, token: str, now: float, caller: Caller) -> HostedPool | None:
        """The pool of a run whose place is kept. It has no workers until its learner steps."""
        if (saved := self._kept.pop(self._run_of(token), None)) is None:
            return None
        pool = self._reopened(token, saved, now)
        pool.key, pool.kept = caller.key, Place(*saved.state["place"][1:])
        self._save_open(pool, now)
        return pool

    def _reopened(self, token: str, saved: SavedRun, now: float) -> HostedPool:
        old = saved.summary
        request = PoolRequest(
            old["env_id"], old["name"] or "", old["num_envs"], old["total_steps"], old.get("owner")
        )
        pool = self.pools[token] = self._new_pool(token, request, old.get("client", ""), now)
        self._leases.grant(token, now)
        return pool

    def _new_pool(self, token: str, request: PoolRequest, client: str, now: float) -> HostedPool:
        """A client that comes back with the same token goes on with its run."""
        run = self._run_of(token)
        pool = HostedPool(next(self._numbers), run, request, client, now, time.time())
        if (saved := self.history.find(run)) and saved.summary["reason"] == LOST:
            pool.resume(saved, now)
        self._save_open(pool, now)
        log.info(
            "Pool %d opens: %d envs of %r, for %r",
            pool.number,
            request.num_envs,
            request.env_id,
            request.owner,
        )
        return pool

    def _places(self) -> list[tuple[str, int]]:
        """The client and the threads of each."""
        kept = [(run.summary["client"], run.state["place"][1]) for run in self._kept.values()]
        return kept + [(pool.client, pool.place.threads) for pool in self.pools.values()]

    def _start_worker(
        self, pool: HostedPool, shard: ShardRequest, share: Share, core: int | None, now: float
    ) -> None:
        envs, worker_id, generation, _ = shard
        if worker_id in self.shards:
            raise ProtocolError("A worker id must be new.")
        if old := pool.shards.pop(envs.start, None):
            log.info("Pool %d replaces its worker %d", pool.number, old.worker.pid)
            fate = old.worker.exit_reason or "stopped answering"
            served = f"envs {envs[0]} to {envs[-1]}" if len(envs) > 1 else f"env {envs[0]}"
            pool.note(f"The worker of {served} {fate}, and was replaced.", now)
            self._supervisor.kill([old.worker])
            del self.shards[old.worker.id]
        meter, opened, core = (old.meter, old.opened, old.core) if old else (Meter(), now, core)
        if not old and (file := self.history.meter_file(pool.run)):
            meter.keep_copy_in(file)
        try:
            if self._supervisor.count >= self._config.max_workers:
                raise LimitError("Every port is in use: a killed worker has not gone yet.")
            label = printable(pool.request.env_id)
            worker = self._supervisor.spawn(worker_id, label, meter, share, core)
        except BaseException:
            pool.retire(meter)
            raise
        hosted = HostedShard(
            envs, meter, opened, core, worker, generation, CpuUsage(now), share.threads
        )
        pool.shards[envs.start] = self.shards[worker_id] = hosted

    def renew(self, token: str, now: float, caller: Caller = _NOBODY) -> bool:
        """Renew a pool's lease, and return whether the pool is open."""
        if pool := self.pools.get(token) or self._revived(token, now, caller):
            pool.last_active = now
        return self._leases.renew(token, now)

    def leave(self, token: str, now: float, error: str | None) -> None:
        """The learner has closed its pool. That is the real ending of a run that seemed lost."""
        if token not in self.pools and not self._revived(token, now, _NOBODY):
            saved = self.history.find(self._run_of(token))
            if saved and saved.summary["reason"] == LOST:
                self._reopened(token, saved, now)
        self.close(token, now, FAILED if error else CLOSED, error)

    def evict(self, run: str, now: float) -> None:
        for token in [token for token, pool in self.pools.items() if pool.run == run]:
            self.close(token, now, CLOSED, _EVICTED)

    def close(self, token: str, now: float, reason: str = CLOSED, error: str | None = None) -> None:
        """End a pool and its workers, if it is open, and keep its run in the history."""
        if (pool := self.pools.pop(token, None)) is None:
            return
        self._leases.release(token)
        workers = [shard.worker for shard in pool.shards.values()]
        dead = [worker for worker in workers if worker.exit_reason]
        if reason == CLOSED and dead and not error:
            reason, error = FAILED, f"The worker {dead[0].pid} {dead[0].exit_reason}."
        usage = ended_status(pool, now, reason, error)["workers"]
        self._supervisor.kill(workers)  # before the last count, since a learner may be stepping
        pool.tick(now)
        summary = {**ended_status(pool, now, reason, error), "workers": usage}
        self.history.save(SavedRun(summary, self._state(pool, now, reason, error)), is_open=False)
        self.closed_steps += int(pool.total(m.STEPS))
        outcome = {CLOSED: "closes", FAILED: "has failed", LOST: "is lost"}[reason]
        named = f" ({pool.request.name!r})" if pool.request.name else ""
        cause = f": {printable(error)}" if error else ""
        log.info(
            "Pool %d%s of %r %s after %d steps and %s%s",
            *(pool.number, named, pool.request.owner, outcome, pool.steps),
            *(format_duration(pool.date(now) - pool.started_at), cause),
        )
        for shard in pool.shards.values():
            del self.shards[shard.worker.id]
            shard.meter.close()

    def _state(
        self, pool: HostedPool, now: float, reason: str, error: str | None
    ) -> dict[str, Any]:
        state = {
            **pool.state(),
            "closed_at": pool.date(now),
            "evicted": (reason, error) == (CLOSED, _EVICTED),
        }
        interrupted = (reason, error) == (LOST, DAEMON_STOPPED)
        return {**state, "place": [self._port, *pool.place]} if interrupted else state

    def _save_open(self, pool: HostedPool, now: float) -> None:
        # The state is first: a game that the summary lacks must be missing there too.
        state = self._state(pool, now, LOST, DAEMON_STOPPED)
        summary = ended_status(pool, now, LOST, DAEMON_STOPPED)
        self.history.save(SavedRun(summary, state), is_open=True)

    def tick(self, now: float, absence: float = 0.0) -> None:
        """Close the pools whose leases have run out, and update the figures of the rest.

        `absence` is the seconds since the last tick in which the broker has read no requests.
        """
        if absence:
            self._leases.postpone(absence, now)
        self._kept_until = (self._kept_until or now + self._config.lease) + absence
        if now > self._kept_until:
            self._kept.clear()
        for token in self._leases.expired(now):
            self.close(token, now, LOST, _LOST_LEASE.format(self._config.lease))
        for pool in self.pools.values():
            pool.tick(now)
        if now >= self._next_save:
            self._next_save = now + _SAVE_SECONDS
            self._close_revoked(now)
            for pool in self.pools.values():
                self._save_open(pool, now)

    def _close_revoked(self, now: float) -> None:
        """Such a run is lost, and not evicted, so it can go on if its key's file is put back."""
        keys, keyring = {pool.key for pool in self.pools.values()}, self._config.keyring
        revoked = {key for key in keys if key and keyring and keyring.name_of(key) is None}
        for token in [token for token, pool in self.pools.items() if pool.key in revoked]:
            self.close(token, now, LOST, _REVOKED)
