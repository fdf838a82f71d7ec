"""The threads of an in-process pool on the native engine. They step in C, without the GIL.

A thread comes back to Python only for a task, or for an env whose step the core could not finish.
native/pool/threads.h describes the C side.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from envserver.envs.shard import Shard
from envserver.local.threads import Task, join_threads, start_threads
from envserver.native import _core
from envserver_client.errors import EnvServerError, as_remote_error
from envserver_client.frames.rings import Out
from envserver_client.pool.base import Job
from envserver_client.pool.observations import ObservationCache
from envserver_client.table import Ints, Rows


@dataclass(slots=True, eq=False)
class CoreStep:
    """Some envs of one shard, stepped by the core."""

    threads: "CoreThreads"
    shard: int
    number: int
    """Among the jobs of its shard, from 1."""
    rows: Rows = None
    actions: Ints | None = None
    out: Out = None
    places: Rows = None
    submitted: bool = False

    def done(self) -> bool:
        return self.threads.jobs_done(self.shard) >= self.number

    def error(self) -> EnvServerError | None:
        return self.threads.failures.get((self.shard, self.number))


class CoreThreads:
    def __init__(self, shards: Sequence[Shard], cache: ObservationCache, autoreset: bool) -> None:
        self._shards, self._cache = shards, cache
        self._core = core = _core.Threads(
            tuple((each.stepper, each.stacks.frames, each.stacks.oldest) for each in shards),
            cache.num_envs,
            shards[0].stacks.depth,
            cache.table,
            cache.extras.get("ram"),
            autoreset,
            cache.past_cache,
        )
        self.count, self.jobs_done = core.steps_sent, core.jobs_done
        self.failures: dict[tuple[int, int], EnvServerError] = {}
        """By shard and job number: what the episode rules raised."""
        self._tasks: dict[int, Task] = {}
        """By shard. Tasks are submitted only to idle threads, so each has one at most."""
        try:
            self._threads = start_threads(len(shards), self._serve)
        except BaseException:
            core.close()
            raise

    def _serve(self, shard: int) -> None:
        while (row := self._core.serve(shard)) != _core.SERVE_CLOSED:
            if row == _core.SERVE_TASK:
                self._tasks.pop(shard).run()
            else:
                self._apply_rules(shard, row)

    def _apply_rules(self, shard: int, row: int) -> None:
        rows, cache = np.array([row]), self._cache.shards[shard]
        try:
            cache.apply(self._shards[shard].finish_steps(rows, [row]), None, None, False)
        except BaseException as error:
            self._shards[shard].abandon(rows)
            cache.abandon(rows)
            self.failures[shard, self._core.jobs_done(shard) + 1] = as_remote_error(error)

    # The short cut that `DirectStepper` specifies. `count` is the core's own method.

    def step(self, actions: Ints, out: NDArray[Any]) -> bool:
        if self._cache.endings or self.failures:  # these belong to results that have been taken
            self._cache.endings.clear()
            self.failures.clear()
        return self._core.step_all(actions, out) and not self.failures

    def jobs(self) -> list[Job]:
        return [CoreStep(self, k, self._core.jobs_sent(k)) for k in range(len(self._shards))]

    # Any other job

    def step_job(self, shard: int, rows: Rows, actions: Ints, out: Out, places: Rows) -> CoreStep:
        if self._cache.endings:
            self._cache.shards[shard].drop_endings(rows)
        return CoreStep(self, shard, self._core.jobs_sent(shard) + 1, rows, actions, out, places)

    def submit(self, jobs: list[Any]) -> None:
        """The jobs are all steps, or all tasks, and for different shards."""
        if isinstance(jobs[0], Task):
            self._tasks = {task.shard: task for task in jobs}
            sends = map(self._core.send_task, list(self._tasks))
        else:
            arguments = [(job.shard, job.rows, job.actions, job.out, job.places) for job in jobs]
            sends = map(self._core.send_steps, *zip(*arguments, strict=True))
        # No Python code runs between the flag and the last send, so no interrupt can come there.
        jobs[0].submitted = True
        list(sends)

    def busy_shards(self) -> list[int]:
        core = self._core
        return [k for k in range(len(self._shards)) if core.jobs_done(k) < core.jobs_sent(k)]

    def wait_a_moment(self, enough: Callable[[], bool]) -> None:
        seen = self._core.progress()
        if not enough():
            self._core.wait_past(seen)

    def close(self, seconds: float) -> None:
        self._core.close()
        join_threads(self._threads, seconds)
