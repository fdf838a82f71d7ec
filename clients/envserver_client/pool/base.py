"""What the vector env needs of a pool, wherever its envs run."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gymnasium import Space

from envserver_client.pool.layout import Layout, Piece
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.deltas import Bytes
from envserver_client.protocol.errors import CallOrderError, EnvServerError
from envserver_client.protocol.table import Ints, Rows
from envserver_client.shard.connection import Stats


@dataclass(frozen=True)
class ClientOptions:
    """The client's own options, which do not change what the envs do."""

    num_workers: int | None = None
    batch_size: int | None = None
    timeout: float = 60.0
    recover: bool = True
    relay: bool | None = None
    name: str = ""
    total_steps: int = 0


@dataclass(frozen=True)
class PoolSpec:
    """What the envs of a pool are like."""

    observation_space: Space[Any]
    action_space: Space[Any]
    depth: int
    """Frames in a stack."""
    frame_bytes: int
    settings: dict[str, Any]
    metadata: dict[str, Any]

    @property
    def supports_snapshots(self) -> bool:
        """True of Atari envs, on either engine."""
        return bool(self.settings["engine"] != "gymnasium")


class Job(Protocol):
    """One shard's part of a step or a reset."""

    shard: int
    rows: Rows
    out: Bytes | None
    """The array that its stacks are written to, if any."""
    submitted: bool
    """Set on the first job of a list at the very moment that the pool takes the list on."""

    def done(self) -> bool: ...

    def error(self) -> EnvServerError | None: ...


class Pool(ABC):
    """Arguments arrive checked. `ids` are envs of the pool, in any order, and None is all."""

    spec: PoolSpec
    layout: Layout
    observations: ObservationCache
    """What each env showed after its latest job."""

    def __init__(self, options: ClientOptions) -> None:
        self.options = options
        self.stats = Stats()
        self.closed = False
        self._pid = os.getpid()

    def check_usable(self) -> None:
        if self.closed:
            raise CallOrderError("This pool is closed.")
        if os.getpid() != self._pid:
            raise CallOrderError("This pool belongs to the process that opened it, not to a fork.")

    @abstractmethod
    def step_job(self, piece: Piece, actions: Any, out: Bytes | None) -> Job:
        """A job that steps a piece's envs with their actions. Nothing moves before `submit`."""

    @abstractmethod
    def reset_job(
        self, piece: Piece, seeds: list[int | None], options: Any, may_continue: bool
    ) -> Job: ...

    @abstractmethod
    def submit(self, jobs: list[Any]) -> None:
        """Start the jobs and return at once. Each shard does its own in order."""

    @abstractmethod
    def wait(self, enough: Callable[[], bool]) -> None:
        """Wait until `enough` jobs are done, or raise after the pool's timeout."""

    @abstractmethod
    def settle(self) -> None:
        """Wait for every job."""

    def run(self, jobs: list[Any]) -> None:
        """Carry out the jobs, and raise the first error among them."""
        self.submit(jobs)
        self.wait(lambda: all(job.done() for job in jobs))
        for job in jobs:
            if error := job.error():
                raise error

    @abstractmethod
    def call(
        self, ids: Ints | None, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]: ...

    @abstractmethod
    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None: ...

    @abstractmethod
    def snapshot(self, ids: Ints | None) -> tuple[bytes, ...]: ...

    @abstractmethod
    def restore(self, ids: Ints | None, states: list[bytes], known_to_fit: bool) -> None:
        """Restore every one of the envs, or raise and change none."""

    @abstractmethod
    def workers(self) -> list[dict[str, Any]]: ...

    def close(self, grace: float) -> None:
        """`grace` is the seconds that users' own envs are given to finish, as a video must."""
        if not self.closed and os.getpid() == self._pid:
            self.closed = True
            self._close(grace)

    @abstractmethod
    def _close(self, grace: float) -> None: ...
