"""The tasks of an in-process pool that Python plays, and the threads that run them.

Python delivers Ctrl-C to the main thread only. Jobs run elsewhere, so none is ever cut short.
"""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from time import perf_counter
from typing import Any

from envserver.threads import join_threads, start_threads
from envserver_client.errors import EnvServerError, as_remote_error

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
    seconds: float = 0.0

    def run(self) -> None:
        if (work := self.work) is None:
            return
        started = perf_counter()
        try:
            self.result = work()
        except BaseException as error:
            self.error = as_remote_error(error)
        self.work = work = None
        self.seconds = perf_counter() - started
        self.done = True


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
