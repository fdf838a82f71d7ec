"""How much room a broker has under its limits. They count each thread as a worker."""

from collections.abc import Callable

from envserver.broker.config import Config
from envserver.broker.requests import Share
from envserver_client.errors import LimitError, NoRoomError
from envserver_client.system.files import reserve_files

_FILES_A_WORKER = 10  # its port, meter, meter's copy and crash report, and a relay's channel
_SPARE_FILES = 16


class Room:
    def __init__(self, config: Config, places: Callable[[], list[tuple[str, int]]]) -> None:
        """`places` gives the client and the threads of each open pool and each kept place."""
        self._config, self._places = config, places
        self._for_a_client = config.max_client_workers or config.max_workers
        self.draining = False

    @property
    def taken(self) -> int:
        return sum(threads for _, threads in self._places())

    @property
    def is_drained(self) -> bool:
        return self.draining and not self._places()

    @property
    def most(self) -> int:
        """What `left_for` would give if all pools closed."""
        return 0 if self.draining else min(self._for_a_client, self._config.max_workers)

    def left_for(self, client: str) -> int:
        """How many more threads this client's new pools may have."""
        return max(0, min(self.most, *self._free(client)))

    def _free(self, client: str) -> tuple[int, int]:
        """Under the limit for all, and under that for one client."""
        theirs = sum(threads for each, threads in self._places() if each == client)
        return self._config.max_workers - self.taken, self._for_a_client - theirs

    def check(self, added: int, spare: int, client: str, share: Share) -> None:
        """`spare` are the threads that are kept for this pool, and that it is not using."""
        config, needed = self._config, added * share.threads
        needs = f"this pool needs {needed}" + (", one for each thread" if share.threads > 1 else "")
        refusal = NoRoomError if needed <= self.most else LimitError
        free, room = (max(0, each + spare) for each in self._free(client))
        if needed > free:
            raise refusal(
                f"The server has room for {free} more workers of {config.max_workers} "
                f"(--max-workers), and {needs}."
            )
        if needed > room:
            raise refusal(
                f"This client may have {room} more workers of its {config.max_client_workers} "
                f"(--max-client-workers), and {needs}."
            )
        if added and (mebibytes := share.workers_bytes >> 20) > config.max_pool_memory:
            raise LimitError(
                f"This pool's workers would need about {mebibytes} MiB, past the server's limit "
                f"of {config.max_pool_memory} MiB (--max-pool-memory). Each takes "
                f"{mebibytes // share.workers} MiB, and there are {share.workers}."
            )
        reserve_files(_FILES_A_WORKER * added + _SPARE_FILES, "The server")
