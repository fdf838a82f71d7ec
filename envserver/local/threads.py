"""The threads of an in-process pool, and their queues of tasks when Python plays the envs.

Python delivers Ctrl-C to the main thread only. Jobs run elsewhere, so none is ever cut short.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from envserver_client.errors import EnvServerError, as_remote_error
from envserver_client.system.machine import job_cores, run_on

_JOIN_SECONDS = 1.5
_SLICE_SECONDS = 0.05  # a signal that another thread took is noticed only between waits


@dataclass(slots=True, eq=False)
class Task:
    """Python code for one shard's thread to run, and in time its outcome."""

    shard: int
    work: Callable[[], Any] | None
    """It is dropped once it is not needed, and with it the learner's arrays."""
    submitted: bool = False
    result: Any = None
    error: EnvServerError | None = None
    done: bool = False

    def run(self) -> None:
        if (work := self.work) is None:
            return
        try:
            self.result = work()
        except BaseException as error:
            self.error = as_remote_error(error)
        self.work = work = None
        self.done = True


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


def join_threads(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread is not threading.current_thread():  # the collector may close a pool on any
            thread.join(max(0.0, deadline - time.monotonic()))


class PythonThreads:
    def __init__(self, count: int) -> None:
        self._queues: list[SimpleQueue[Task | None]] = [SimpleQueue() for _ in range(count)]
        self._progress: SimpleQueue[None] = SimpleQueue()
        self._tasks: deque[Task] = deque()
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
            if self._progress.empty():
                self._progress.put(None)

    def submit(self, tasks: list[Task]) -> None:
        self.is_idle()
        puts = map(SimpleQueue.put, [self._queues[task.shard] for task in tasks], tasks)
        # No Python code runs between the flag and the last put, so no interrupt can come there.
        self._tasks += tasks
        tasks[0].submitted = True
        list(puts)

    def unfinished(self) -> list[Task]:
        return [task for task in self._tasks if not task.done]

    def is_idle(self) -> bool:
        """This also forgets the oldest tasks, as far as they are finished."""
        while self._tasks and self._tasks[0].done:
            self._tasks.popleft()
        return not self._tasks

    def wait_a_moment(self, enough: Callable[[], bool]) -> None:
        if not enough():
            with suppress(Empty):
                self._progress.get(timeout=_SLICE_SECONDS)

    def _stop(self) -> None:
        self._closed = True
        for task in self.unfinished():
            task.work = None
        for queue in self._queues:
            queue.put(None)

    def close(self) -> None:
        self._stop()
        join_threads(self._threads)
