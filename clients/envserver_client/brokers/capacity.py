"""How much room brokers have, and how workers are shared out among them."""

import threading
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace

from envserver_client import limits
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.errors import ConnectError, EnvServerError, LimitError
from envserver_client.system.files import reserve_files
from envserver_client.transport.channel import new_context

_AT_ONCE = 64
_FILES_A_QUESTION = 12


@dataclass(frozen=True)
class Capacity:
    server: Server
    cores: int
    workers: int
    max_workers: int
    """As it applies to this client: the workers in use, and those that it may add."""
    affordable: int = limits.WORKERS
    """The most workers that leave a pool room for its envs within `--max-pool-memory`."""

    @property
    def free(self) -> int:
        return max(0, self.max_workers - self.workers)

    def within_memory(self) -> "Capacity":
        return replace(self, max_workers=min(self.max_workers, self.workers + self.affordable))

    def with_more(self, workers: int) -> "Capacity":
        return replace(self, workers=max(0, self.workers + workers))


def share_out(capacities: Sequence[Capacity], workers: int) -> list[Server]:
    """A server for each worker: always the one that would have the fewest workers to a core."""
    if workers > (free := sum(capacity.free for capacity in capacities)):
        raise LimitError(
            f"There is room for {free} more workers (--max-workers, --max-client-workers), "
            f"and this pool needs {workers}."
        )
    added = [0] * len(capacities)
    for _ in range(workers):
        roomy = (k for k, capacity in enumerate(capacities) if added[k] < capacity.free)
        best = min(
            roomy, key=lambda k: (capacities[k].workers + added[k] + 1) / capacities[k].cores
        )
        added[best] += 1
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
                workers, affordable = hello["workers"], hello["affordable_workers"]
                most = workers + hello["room"]
                answers[server] = Capacity(server, hello["cores"], workers, most, affordable)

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
