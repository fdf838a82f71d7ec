"""What the vector env needs of a pool, wherever its envs run."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

from gymnasium import Space
from numpy.typing import NDArray

from envserver_client.pool.layout import Layout, Piece
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.errors import ArgumentError, CallOrderError, EnvServerError
from envserver_client.protocol.rings import Out
from envserver_client.protocol.table import Ints, Rows
from envserver_client.shard.connection import Stats


@dataclass(frozen=True)
class ClientOptions:
    """The client's own options, which do not change what the envs do."""

    num_workers: int | None = None
    """0 runs the envs in this process."""
    num_threads: int | None = None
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


def check_same_spaces(specs: Sequence[PoolSpec]) -> None:
    spaces = [(spec.observation_space, spec.action_space) for spec in specs]
    if any(theirs != spaces[0] for theirs in spaces[1:]):
        raise ArgumentError("The envs of a pool must have the same spaces, and these differ.")


def note_slow_path(settings: dict[str, Any]) -> None:
    if settings.get("c_extension") is False:
        _warn_once("envserver was installed without a C compiler")
    elif settings.get("executable_memory") is False:
        _warn_once("the system refuses executable memory, so games are interpreted")


@cache
def _warn_once(cause: str) -> None:
    logging.getLogger("envserver").warning(
        "These envs are on the slow path: where they run, %s. The results are the same.", cause
    )


class Job(Protocol):
    """One shard's part of a step or a reset."""

    shard: int
    rows: Rows
    out: Out
    """The array that its stacks are written to, if any."""
    submitted: bool
    """Set on the first job of a list at the very moment that the pool takes the list on."""

    def done(self) -> bool: ...

    def error(self) -> EnvServerError | None: ...


class DirectStepper(Protocol):
    """A short cut for the commonest call: a step of every env, when no other job is out."""

    @property
    def count(self) -> Callable[[], int]:
        """Gives a number that grows whenever the pool takes on a step."""

    def step(self, actions: Ints, out: NDArray[Any]) -> bool:
        """Return True if the step is complete.

        Otherwise either it is under way, and `count` has grown; or something is amiss that the
        usual checks will name, and nothing has moved.
        """

    def jobs(self) -> list[Job]:
        """The jobs of the step that is under way."""


class Pool(ABC):
    """Arguments arrive checked. `ids` are envs of the pool, in any order, and None is all."""

    spec: PoolSpec
    layout: Layout
    observations: ObservationCache
    """What each env showed after its latest job."""
    direct: DirectStepper | None = None

    def __init__(self, options: ClientOptions) -> None:
        self.options = options
        self.closed = False
        self._pid = os.getpid()

    def check_usable(self) -> None:
        if self.closed:
            raise CallOrderError("This pool is closed.")
        if os.getpid() != self._pid:
            raise CallOrderError("This pool belongs to the process that opened it, not to a fork.")

    @abstractmethod
    def step_job(self, piece: Piece, actions: Any, out: Out, places: Rows) -> Job:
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
    def stats(self) -> Stats: ...

    @abstractmethod
    def workers(self) -> list[dict[str, Any]]: ...

    def close(self, grace: float) -> None:
        """`grace` is the seconds that users' own envs are given to finish, as a video must."""
        if not self.closed and os.getpid() == self._pid:
            self.closed = True
            self._close(grace)

    @abstractmethod
    def _close(self, grace: float) -> None: ...
