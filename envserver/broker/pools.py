"""The pools of a broker, and their leases. The time is always an argument."""

import logging
from dataclasses import dataclass
from itertools import count
from typing import Any

from envserver.broker.supervisor import Supervisor, WorkerProcess
from envserver.monitoring import meter as m
from envserver.monitoring.figures import History, Rate, printable, scores, seconds_left
from envserver.monitoring.meter import Meter
from envserver.system import own_cores
from envserver_client.protocol import limits
from envserver_client.protocol.errors import LimitError, ProtocolError
from envserver_client.protocol.messages import field
from envserver_client.protocol.settings import whole

log = logging.getLogger(__name__)

_SHORTEST_READING = 0.5  # seconds: the kernel counts CPU time in hundredths


@dataclass
class Slot:
    """A shard's place on this machine. It lasts while one worker follows another."""

    envs: range
    meter: Meter
    opened: float
    worker: WorkerProcess
    generation: int
    core: int | None
    read_at: float
    """When the worker's CPU time was last read."""
    cpu_seconds: float = 0.0
    cpu: float = 0.0
    """The share of a core that it used between the last two readings."""


class Pool:
    def __init__(self, number: int, request: object, now: float) -> None:
        self.number = number
        self.env_id, self.name = _text(request, "env_id"), _text(request, "name")
        self.num_envs = whole(1, limits.ENVS)("num_envs", field(request, "num_envs", int))
        self.total_steps: int | None = whole(0)(
            "total_steps", field(request, "total_steps", int, 0)
        )
        self.total_steps = self.total_steps or None
        self.slots: dict[int, Slot] = {}
        """By first env."""
        self.opened = self.renewed = now
        self.rate, self._history = Rate(now), History(now)
        self._waited = 0.0

    def total(self, figure: int) -> float:
        return sum(slot.meter.values[figure] for slot in self.slots.values())

    @property
    def share_of_steps(self) -> int | None:
        """The part of `total_steps` that falls to this machine."""
        envs = sum(len(slot.envs) for slot in self.slots.values())
        return self.total_steps and max(1, self.total_steps * envs // self.num_envs)

    @property
    def seconds_left(self) -> float | None:
        return seconds_left(self.total(m.STEPS), self.share_of_steps, self.rate.per_second)

    def tick(self, now: float) -> None:
        self.rate.note(now, self.total(m.STEPS))
        self._history.note(now, *map(self.total, (m.STEPS, m.GAMES, m.SCORE_SUM)))
        rate, left = self.rate.per_second, self.seconds_left or 0.0
        for slot in self.slots.values():
            slot.meter.values[m.RATE], slot.meter.values[m.SECONDS_LEFT] = rate, left

    def status(self, now: float, history: bool = False) -> dict[str, Any]:
        slots = [self.slots[first] for first in sorted(self.slots)]
        steps, share = int(self.total(m.STEPS)), self.share_of_steps
        working = {"emulating": self.total(m.EMULATING), "encoding": self.total(m.ENCODING)}
        # A step under way is booked when it ends, and a counter must not fall.
        waiting = sum(now - slot.opened for slot in slots) - sum(working.values())
        self._waited = max(self._waited, waiting)
        return {
            "id": self.number,
            "name": self.name or None,
            "env_id": self.env_id,
            "num_envs": self.num_envs,
            "age": now - self.opened,
            "steps": steps,
            "steps_per_second": self.rate.per_second,
            "total_steps": self.total_steps,
            "progress": share and min(1.0, steps / share),
            "seconds_left": self.seconds_left,
            "games": int(self.total(m.GAMES)),
            "score": scores([slot.meter.values for slot in slots]),
            "seconds": {**working, "waiting": self._waited},
            "workers": [_worker_status(slot, now) for slot in slots],
            **({"history": self._history.report()} if history else {}),
        }


def _worker_status(slot: Slot, now: float) -> dict[str, Any]:
    vitals = slot.worker.vitals()
    if now - slot.read_at >= _SHORTEST_READING:
        slot.cpu = max(0.0, vitals["cpu_seconds"] - slot.cpu_seconds) / (now - slot.read_at)
        slot.read_at, slot.cpu_seconds = now, vitals["cpu_seconds"]
    return {
        "pid": slot.worker.pid,
        "port": slot.worker.port,
        "first_env": slot.envs.start,
        "num_envs": len(slot.envs),
        "alive": slot.worker.fate is None,
        "restarts": slot.generation,
        "cpu": slot.cpu,
        "cpu_seconds": vitals["cpu_seconds"],
        "memory": vitals["memory"],
    }


def _text(request: object, name: str) -> str:
    text = field(request, name, str, "")
    if len(text) > limits.NAME_LENGTH:
        raise LimitError(f"{name} is past the limit of {limits.NAME_LENGTH} characters.")
    return text


class Pools:
    def __init__(self, supervisor: Supervisor, max_workers: int, lease: float) -> None:
        self._supervisor, self._max_workers, self._lease = supervisor, max_workers, lease
        self.by_token: dict[str, Pool] = {}
        self.by_worker: dict[str, Slot] = {}
        self._numbers = count(1)
        self.closed_steps = 0
        """The steps of pools that are gone."""

    def open(self, token: str, request: object, now: float) -> list[WorkerProcess]:
        """Give each shard of the request a worker, in place of any of an older generation.

        A repeated or belated request changes nothing.
        """
        pool = self.by_token.get(token) or Pool(0, request, now)
        wanted = [_read_shard(shard, pool.num_envs) for shard in field(request, "shards", list)]
        firsts, ids = {envs.start for envs, _, _ in wanted}, {id_ for _, id_, _ in wanted}
        if not 0 < len(wanted) == len(firsts) == len(ids):
            raise ProtocolError("An open needs shards, each with its own first env and worker id.")
        added = len(firsts - pool.slots.keys())
        if added > (free := self._max_workers - len(self.by_worker)):
            raise LimitError(
                f"The server has room for {free} more workers of {self._max_workers} "
                f"(--max-workers), and this pool needs {added}."
            )
        if token not in self.by_token:
            pool.number, self.by_token[token] = next(self._numbers), pool
            log.info("Pool %d opens: %d x %r", pool.number, pool.num_envs, pool.env_id)
        pool.renewed = now
        try:
            for (envs, worker_id, generation), core in zip(
                wanted, own_cores(len(wanted)), strict=True
            ):
                slot = pool.slots.get(envs.start)
                if slot is None or generation > slot.generation:
                    self._staff(pool, envs, worker_id, generation, core, now)
        finally:
            if not pool.slots:
                self.close(token, "could not start")
        return [pool.slots[envs.start].worker for envs, _, _ in wanted]

    def _staff(
        self, pool: Pool, envs: range, worker_id: str, generation: int, core: int | None, now: float
    ) -> None:
        if worker_id in self.by_worker:
            raise ProtocolError("A worker id must be new.")
        if old := pool.slots.pop(envs.start, None):
            log.info("Pool %d replaces its worker %d", pool.number, old.worker.pid)
            self._supervisor.kill([old.worker])
            del self.by_worker[old.worker.id]
        meter, opened, core = (old.meter, old.opened, old.core) if old else (Meter(), now, core)
        try:
            if self._supervisor.count >= self._max_workers:
                raise LimitError("Every port is in use: a killed worker has not gone yet.")
            worker = self._supervisor.spawn(worker_id, printable(pool.env_id), meter, core)
        except BaseException:
            meter.close()
            raise
        slot = Slot(envs, meter, opened, worker, generation, core, now)
        pool.slots[envs.start] = self.by_worker[worker_id] = slot

    def renew(self, token: str, now: float) -> bool:
        if pool := self.by_token.get(token):
            pool.renewed = now
        return pool is not None

    def close(self, token: str, why: str) -> None:
        if pool := self.by_token.pop(token, None):
            self._supervisor.kill([slot.worker for slot in pool.slots.values()])
            steps = int(pool.total(m.STEPS))
            self.closed_steps += steps
            log.info("Pool %d %s after %d steps", pool.number, why, steps)
            for slot in pool.slots.values():
                del self.by_worker[slot.worker.id]
                slot.meter.close()

    def tick(self, now: float) -> None:
        for token, pool in list(self.by_token.items()):
            if now - pool.renewed > self._lease:
                self.close(token, "lost its lease")
            else:
                pool.tick(now)


def _read_shard(shard: object, num_envs: int) -> tuple[range, str, int]:
    first = whole(0, num_envs - 1)("first", field(shard, "first", int, 0))
    size = whole(1, num_envs - first)("count", field(shard, "count", int, num_envs - first))
    worker_id = field(shard, "worker", str)
    if not 16 <= len(worker_id) <= 64:
        raise ProtocolError("A worker id is a secret of 16 to 64 characters.")
    generation = whole(0)("generation", field(shard, "generation", int, 0))
    return range(first, first + size), worker_id, generation
