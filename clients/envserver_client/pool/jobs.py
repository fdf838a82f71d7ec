"""A pool that makes each call a job for each shard: a request to a worker, or a thread's task."""

import logging
from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from typing import Any, Protocol

from envserver_client.errors import DeadlineError, EnvServerError, WorkerError
from envserver_client.frames.rings import Out
from envserver_client.pool.base import NOT_BEGUN, RECEIVE, REPEAT, ClientOptions, Pool
from envserver_client.pool.layout import Piece
from envserver_client.pool.moves import Move, Reset, Restore
from envserver_client.system.clock import Deadline
from envserver_client.table import Ints, Rows

log = logging.getLogger("envserver")

_HURRIED_SECONDS = 1.5
_JOB_SECONDS = 0.002
"""Many times what it costs to hand out a job and to take its result."""
_DONE, _ERROR = attrgetter("done"), attrgetter("error")


class Job(Protocol):
    shard: int
    submitted: bool
    """Set on the first job of a list at the very moment that the pool takes the list on."""
    done: bool
    seconds: float
    """How long its envs took, if Python has played them."""
    error: EnvServerError | None


class JobPool(Pool):
    def __init__(self, options: ClientOptions) -> None:
        super().__init__(options)
        self._uncollected: dict[int, deque[tuple[Move, Job, Rows]]] = defaultdict(deque)
        """By shard, the jobs whose envs are yet to join `ready`."""
        self._envs_a_job: dict[int, int] = {}
        """By shard, how many envs it takes to fill `_JOB_SECONDS`."""
        self._closing: list[Job] = []

    @abstractmethod
    def _step_job(
        self, shard: int, rows: Rows, actions: Any, out: Out, places: Rows, awaited: bool
    ) -> Job:
        """Nothing moves before `_submit`. `out` and `places` are as in `Rings`."""

    @abstractmethod
    def _reset_job(self, piece: Piece, reset: Reset) -> Job: ...

    @abstractmethod
    def _restore_jobs(self, ids: Ints | None, restore: Restore) -> list[Job]: ...

    @abstractmethod
    def _close_jobs(self) -> list[Job]:
        """For each shard, a job that closes its envs."""

    @abstractmethod
    def _submit(self, jobs: list[Any]) -> None:
        """Start the jobs and return at once. Each shard does its own in order."""

    @abstractmethod
    def _wait(
        self, enough: Callable[[], bool], deadline: Callable[[], Deadline], advice: str
    ) -> None:
        """At the deadline, raise an error with this advice."""

    @abstractmethod
    def _is_idle(self) -> bool: ...

    @abstractmethod
    def _unfinished(self) -> Sequence[Job]: ...

    # Moves

    def start(self, move: Move) -> None:
        order, pieces = move.order, self.layout.split(move.ids)
        if move.collected:
            pieces = [each for piece in pieces for each in self._divided(piece)]
        if type(order) is Restore:
            jobs = self._restore_jobs(move.ids, order)
        elif type(order) is Reset:
            jobs = [self._reset_job(p, order._replace(seeds=p.pick(order.seeds))) for p in pieces]
        else:
            actions, out, jobs = self.check_step(move.ids, order), move.out, []
            for piece in pieces:
                shard, rows, places = piece
                if isinstance(places, slice):
                    part = None if out is None else out[places]
                    jobs.append(
                        self._step_job(shard, rows, actions[places], part, None, move.awaited)
                    )
                else:
                    jobs.append(
                        self._step_job(shard, rows, piece.pick(actions), out, places, move.awaited)
                    )
        if move.collected:
            for job, piece in zip(jobs, pieces, strict=True):
                self._uncollected[piece.shard].append((move, job, piece.rows))
        move.ticket = jobs
        self._submit(jobs)

    def _divided(self, piece: Piece) -> list[Piece]:
        """A job's envs become ready together. So slow envs get a job each, and quick ones share."""
        most = self.options.batch_size or self.layout.num_envs
        if self.spec.settings["engine"] != "native":
            most = min(most, self._envs_a_job.get(piece.shard, 1))
        return self.layout.divide(piece, most)

    def has_started(self, move: Move) -> bool:
        return bool(move.ticket and move.ticket[0].submitted)

    def finish(self, move: Move, advice: str) -> None:
        jobs = move.ticket
        self._wait(lambda: all(map(_DONE, jobs)) or self.closed, self.deadline, advice)
        if self.closed and not all(map(_DONE, jobs)):
            self.check_open()
        move.error, move.finished = next(filter(None, map(_ERROR, jobs)), None), True

    def wait_for_ready(self, count: int) -> None:
        self._wait_until(lambda: self._collect() >= count, RECEIVE)

    def settle(self, ids: Ints | None = None) -> None:
        self._wait_until(self._is_idle, NOT_BEGUN)
        self._collect()

    def _collect(self) -> int:
        for shard, queue in self._uncollected.items():
            while queue:
                move, job, rows = queue[0]
                if job.done:
                    envs = self.layout.envs_of(shard, rows).tolist()
                    self.ready.update(dict.fromkeys(envs, job.error))
                    if job.seconds > 0:
                        self._envs_a_job[shard] = max(
                            1, int(_JOB_SECONDS * len(envs) / job.seconds)
                        )
                elif self.has_started(move):
                    break
                queue.popleft()
        return len(self.ready)

    def _wait_until(self, enough: Callable[[], bool], advice: str) -> None:
        self._wait(lambda: self.closed or enough(), self.deadline, advice)
        if self.closed and not enough():
            self.check_open()

    def _run(self, jobs: list[Any], advice: str = REPEAT) -> None:
        """Carry out the jobs, and raise the first error among them."""
        if jobs:
            self._submit(jobs)
            self._wait_until(lambda: all(map(_DONE, jobs)), advice)
            if error := first_error(jobs):
                raise error

    # Closing

    def _close(self, hurried: bool) -> None:
        if hasattr(self, "spec") and not self.spec.is_atari:
            with suppress(EnvServerError):  # `_after_closing` says which envs it has cost
                self._close_envs(hurried)
        self._release()
        self._uncollected.clear()

    @abstractmethod
    def _release(self) -> None:
        """End the workers or threads. This may be called again."""

    def _close_envs(self, hurried: bool) -> None:
        if not (self._closing and self._closing[0].submitted):
            self._closing = self._close_jobs()
            self._submit(self._closing)
        timeout, jobs = self.options.timeout, self._closing

        def busy() -> set[int]:
            """The shards that have yet to get to their closing."""
            return {job.shard for job in self._unfinished() if job not in jobs}

        def closed() -> bool:
            stuck = busy()
            return all(job.done or job.shard in stuck for job in jobs)

        patience = min(_HURRIED_SECONDS, timeout) if hurried else timeout
        for enough, seconds in ((lambda: not busy(), patience), (closed, timeout)):
            with suppress(DeadlineError):
                self._wait(enough, cache(partial(Deadline, seconds)), "")

    def _after_closing(self) -> None:
        jobs, self._closing = self._closing, []
        for job in jobs:
            if not job.done or isinstance(job.error, WorkerError):
                envs, why = self.layout.shards[job.shard], job.error or "They did not answer."
                log.warning("Envs %d to %d could not be closed. %s", envs[0], envs[-1], why)
        if error := first_error(job for job in jobs if not isinstance(job.error, WorkerError)):
            raise error


def first_error(jobs: Iterable[Job]) -> EnvServerError | None:
    return next(filter(None, map(_ERROR, jobs)), None)
