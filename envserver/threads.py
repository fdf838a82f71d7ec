"""Starting and ending the threads that play a pool's shards."""

import threading
import time
from collections.abc import Callable, Iterable

from envserver_client.system.machine import job_cores, run_on

_JOIN_SECONDS = 1.5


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
