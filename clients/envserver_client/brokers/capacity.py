"""How much room brokers have, and how workers are shared out among them."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from envserver_client import limits
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.errors import DRAINING, ConnectError, EnvServerError, LimitError, NoRoomError
from envserver_client.system.files import reserve_files
from envserver_client.transport.channel import new_context

_MOST_THREADS = 8  # a lost worker takes this many cores' envs with it
_AT_ONCE = 64
_FILES_A_QUESTION = 12


@dataclass(frozen=True)
class Capacity:
    server: Server
    cores: int
    workers: int
    """In use. Here and in the limit, each thread of a worker counts as one."""
    max_workers: int
    """As it applies to this client: the workers in use, and those that it may add."""
    affordable: int = limits.WORKERS
    """The most workers that leave a pool room for its envs within `--max-pool-memory`."""
    native: bool = False
    """Whether it has the native engine, without which a worker has no use for threads."""
    ever: int = limits.WORKERS
    """The workers that this client could have if other pools closed. It is 0 during a drain."""

    @property
    def free(self) -> int:
        return max(0, self.max_workers - self.workers)

    def within_memory(self, threads: int) -> "Capacity":
        return replace(
            self, max_workers=min(self.max_workers, self.workers + self.affordable * threads)
        )

    def with_more(self, workers: int) -> "Capacity":
        return replace(self, workers=max(0, self.workers + workers))


def default_threads(capacities: Sequence[Capacity], most: int) -> int:
    """The most threads a worker, up to a limit, with which several workers fill every server."""
    cores = [min(each.cores, each.free) for each in capacities]
    if not all(each.native and each.affordable >= each.cores for each in capacities):
        return 1
    most = min(most, _MOST_THREADS, sum(cores) // 2)
    return max((n for n in range(1, most + 1) if not any(each % n for each in cores)), default=1)


def share_out(capacities: Sequence[Capacity], workers: int, threads: int = 1) -> list[Server]:
    """A server for each worker: always the one that would have the fewest threads to a core."""
    room = [capacity.free // threads for capacity in capacities]
    if workers > sum(room):
        kind = f"workers of {threads} threads" if threads > 1 else "workers"
        if not any(capacity.ever for capacity in capacities):
            raise LimitError(DRAINING)
        raise (
            NoRoomError if workers <= sum(c.ever // threads for c in capacities) else LimitError
        )(
            f"There is room for {sum(room)} more {kind} (--max-workers, --max-client-workers), "
            f"and this pool needs {workers}."
        )
    added = [0] * len(capacities)

    def load(k: int) -> float:
        return (capacities[k].workers + (added[k] + 1) * threads) / capacities[k].cores

    for _ in range(workers):
        added[min((k for k, most in enumerate(room) if added[k] < most), key=load)] += 1
    return [
        each.server for each, count in zip(capacities, added, strict=True) for _ in range(count)
    ]


def survey(
    servers: Sequence[Server], timeout: float
) -> tuple[list[Capacity], list[EnvServerError]]:
    """Ask all at once, so that silent brokers cost one timeout between them."""
    answers: dict[Server, Capacity | EnvServerError] = {
        server: ConnectError(f"Could not ask the broker at {server.address}.") for server in servers
    }

    def ask(server: Server) -> None:
        # With a context of its own, the thread can outlive a caller that was interrupted.
        with new_context() as context, closing(BrokerClient(context, server)) as link:
            try:
                hello = link.ask("hello", timeout)
            except EnvServerError as error:
                answers[server] = error
            else:
                workers, affordable = hello["threads"], hello["affordable_workers"]
                most = workers + hello["room"]
                answers[server] = Capacity(
                    server,
                    hello["cores"],
                    workers,
                    most,
                    affordable,
                    hello["native"],
                    hello["most_room"],
                )

    reserve_files(_FILES_A_QUESTION * min(len(servers), _AT_ONCE), "This program")
    for start in range(0, len(servers), _AT_ONCE):
        threads = [
            threading.Thread(target=ask, args=(server,), name="envserver survey", daemon=True)
            for server in servers[start : start + _AT_ONCE]
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    capacities = [each for each in answers.values() if isinstance(each, Capacity)]
    return capacities, [each for each in answers.values() if isinstance(each, EnvServerError)]
