"""The threads of an in-process pool, when every job is Python. `core_threads.py` has the others.

Python delivers Ctrl-C to the main thread only. Jobs run elsewhere, so none is ever cut short.
"""

import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from envserver_client.errors import EnvServerError, as_remote_error
from envserver_client.frames.rings import Out
from envserver_client.system.machine import job_cores, run_on
from envserver_client.table import Rows

_SLICE_SECONDS = 0.05  # a signal that another thread took is noticed only between waits


@dataclass(slots=True, eq=False)
class Task:
    """Python code for one shard's thread to run, and in time its outcome."""

    shard: int
    work: Callable[[], Any]
    rows: Rows = None
    out: Out = None
    submitted: bool = False
    result: Any = None
    failure: EnvServerError | None = None
    finished: bool = False

    def run(self) -> None:
        try:
            self.result = self.work()
        except BaseException as error:
            self.failure = as_remote_error(error)
        self.finished = True

    def done(self) -> bool:
        return self.finished

    def error(self) -> EnvServerError | None:
        return self.failure


def start_threads(count: int, serve: Callable[[int], None]) -> list[threading.Thread]:
    """They are daemons, so that an open pool never keeps a program from ending."""
    cores = job_cores()

    def run(shard: int) -> None:
        run_on(cores)
        serve(shard)

    threads = [
        threading.Thread(target=run, args=(shard,), name=f"envserver shard {shard}", daemon=True)
        for shard in range(count)
    ]
    for thread in threads:
        thread.start()
    return threads


def join_threads(threads: Iterable[threading.Thread], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for thread in threads:
        if thread is not threading.current_thread():  # the collector may close a pool on any
            thread.join(max(0.0, deadline - time.monotonic()))


class PythonThreads:
    def __init__(self, count: int) -> None:
        self._queues: list[SimpleQueue[Task | None]] = [SimpleQueue() for _ in range(count)]
        self._progress: SimpleQueue[None] = SimpleQueue()
        self._tasks: list[Task] = []
        """Every task that may be unfinished."""
        self._closed = False
        try:
            self._threads = start_threads(count, self._serve)
        except BaseException:
            self._stop()
            raise

    def _serve(self, shard: int) -> None:
        while (task := self._queues[shard].get()) is not None and not self._closed:
            task.run()
            del task  # and with it the learner's arrays
            if self._progress.empty():
                self._progress.put(None)

    def submit(self, tasks: list[Task]) -> None:
        unfinished = self.unfinished()
        puts = map(SimpleQueue.put, [self._queues[task.shard] for task in tasks], tasks)
        # No Python code runs between the flag and the last put, so no interrupt can come there.
        self._tasks, tasks[0].submitted = unfinished + tasks, True
        list(puts)

    def unfinished(self) -> list[Task]:
        return [task for task in self._tasks if not task.finished]

    def busy_shards(self) -> list[int]:
        return [task.shard for task in self.unfinished()]

    def wait_a_moment(self, enough: Callable[[], bool]) -> None:
        if not enough():
            with suppress(Empty):
                self._progress.get(timeout=_SLICE_SECONDS)

    def _stop(self) -> None:
        self._closed = True
        for queue in self._queues:
            queue.put(None)

    def close(self, seconds: float) -> None:
        self._stop()
        join_threads(self._threads, seconds)
