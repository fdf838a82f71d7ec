"""The settings of a broker."""

import ipaddress
import secrets
from dataclasses import dataclass, field, replace
from pathlib import Path

from envserver.extras import require_extra
from envserver.system import usable_memory
from envserver.transport.keyring import Keyring, default_folder
from envserver_client import limits
from envserver_client.errors import ArgumentError
from envserver_client.options.settings import real, whole
from envserver_client.system.machine import usable_cores
from envserver_client.transport.addresses import DEFAULT_PORT, Address

DASHBOARD_PORT = 8555
WORKER_BYTES = 33 << 20
"""What a worker takes before it has any envs."""
THREAD_BYTES = 5 << 20
"""What each further thread of it takes, for its own caches."""
_WORKERS_PER_CORE = 4
_MIN_WORKERS = 16


@dataclass(frozen=True)
class Config:
    """Plain data, so that it can be sent to another process. A limit of 0 means the default."""

    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    strict_port: bool = False
    cores: int = 0
    max_workers: int = 0
    max_client_workers: int = 0
    max_pool_memory: int = 0
    """In MiB."""
    pin_workers: bool = True
    lease: float = 60.0
    keys: str | None = None
    insecure: bool = False
    allow_pickle: bool = False
    dashboard: bool = False
    dashboard_host: str = "127.0.0.1"
    dashboard_port: int | None = None
    dashboard_token: str | None = field(default=None, repr=False)
    log_path: str | None = None
    """The file that stderr is, if that is known."""
    owner: int | None = None
    """The pid of the broker's parent, if the broker is to stop when that process ends."""
    secret: str | None = field(default=None, repr=False)
    """If set, the broker is private: every request must carry this."""
    worker_module: str = "envserver.worker.process"

    def resolved(self) -> "Config":
        """A checked copy, with a numeric host and with this machine's defaults filled in."""
        whole(0, 65_535)("--port", self.port)
        whole(0, limits.WORKERS)("--max-workers", self.max_workers)
        whole(0, limits.WORKERS)("--max-client-workers", self.max_client_workers)
        whole(0)("--max-pool-memory", self.max_pool_memory)
        real(0.1, 1e9)("--lease", self.lease)
        host = numeric_host(self.host)
        cores = self.cores or usable_cores()
        workers = min(max(_WORKERS_PER_CORE * cores, _MIN_WORKERS), limits.WORKERS)
        memory = usable_memory() >> 20
        config = replace(
            self,
            host=host,
            cores=cores,
            max_workers=self.max_workers or workers,
            max_pool_memory=self.max_pool_memory or (memory if self.secret else memory // 2),
            keys=self._key_folder(host),
        )
        return config._with_dashboard() if self.dashboard else config

    @property
    def owner_only(self) -> bool:
        """Whether this is a daemon that admits its owner by the secret in its record."""
        return not (self.keys or self.insecure or self.secret)

    @property
    def affordable_workers(self) -> int:
        """The most that a pool gets by default, so that it has memory left for its envs."""
        return max(1, (self.max_pool_memory << 20) * 2 // 3 // WORKER_BYTES)

    def _with_dashboard(self) -> "Config":
        require_extra("dashboard", "--dashboard")
        host = numeric_host(self.dashboard_host)
        token = self.dashboard_token or secrets.token_urlsafe(24)
        return replace(self, dashboard_host=host, dashboard_token=token)

    def _key_folder(self, host: str) -> str | None:
        if self.keys and self.insecure:
            raise ArgumentError("--keys and --insecure contradict each other.")
        if not self.keys and (self.insecure or ipaddress.ip_address(host).is_loopback):
            return None
        keyring = Keyring(Path(self.keys or default_folder()).expanduser().absolute())
        if not self.keys and not keyring.server_file.exists():
            raise ArgumentError(
                f"Other machines can reach {host}, so it needs keys: run `envserver keygen` first, "
                "or pass --insecure to admit anyone."
            )
        keyring.own_key()
        return str(keyring.folder)

    @property
    def keyring(self) -> Keyring | None:
        return Keyring(Path(self.keys)) if self.keys else None


def numeric_host(host: str) -> str:
    return Address("0.0.0.0" if host == "*" else host.strip("[]"), 0).resolved()[0].host
