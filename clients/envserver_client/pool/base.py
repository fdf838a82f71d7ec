"""What the vector env needs of a pool, wherever its envs run."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from gymnasium import Space
from numpy.typing import NDArray

from envserver_client import failures
from envserver_client.clock import Deadline
from envserver_client.environment import warn_once
from envserver_client.pool.layout import Layout, Piece
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.errors import (
    ArgumentError,
    CallOrderError,
    DeadlineError,
    EnvServerError,
)
from envserver_client.protocol.rings import Out
from envserver_client.protocol.spaces import is_same_space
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
    pin_workers: bool = True
    allow_pickle: bool = False
    """Whether objects that the envs return may be loaded. `make` allows it by default."""
    window: bool = False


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
    warnings: Sequence[str] = ()
    """What the learner should be told of these envs."""

    @property
    def supports_snapshots(self) -> bool:
        """True of Atari envs, on either engine."""
        return bool(self.settings["engine"] != "gymnasium")


def check_same_spaces(specs: Sequence[PoolSpec]) -> None:
    spaces = [(spec.observation_space, spec.action_space) for spec in specs]
    if not all(all(map(is_same_space, theirs, spaces[0])) for theirs in spaces[1:]):
        raise ArgumentError("The envs of a pool must have the same spaces, and these differ.")


def warn_of(specs: Sequence[PoolSpec]) -> None:
    for text in dict.fromkeys(text for spec in specs for text in spec.warnings):
        logging.getLogger("envserver").warning("%s", text)
    for spec in specs:
        note_slow_path(spec.settings)


def note_slow_path(settings: dict[str, Any]) -> None:
    if settings.get("c_extension") is False:
        _warn_of_slow_path("envserver was installed without a C compiler")
    elif settings.get("executable_memory") is False:
        _warn_of_slow_path("the system refuses executable memory, so games are interpreted")


def _warn_of_slow_path(cause: str) -> None:
    warn_once(
        f"These envs are on the slow path: where they run, {cause}. The results are the same."
    )


# What to do after a timeout.
RECEIVE = "It is still under way: call recv() to go on waiting for its result, or close()."
REPEAT = "It may yet take effect. Make the same call again, or close()."
NOT_BEGUN = "That is an earlier call, so this one has done nothing. Make it again, or close()."
OPEN_AGAIN = "The pool has not opened."


def timed_out(deadline: Deadline, trouble: str, advice: str) -> DeadlineError:
    return DeadlineError(
        f"No answer within {deadline.seconds:g} s: {trouble}. {advice} "
        "If the envs are only slow, open the pool with a longer timeout."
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
    barrier: Callable[[], None] | None = None
    """Waits for calls that the learner has made, but that are yet to reach the pool."""

    def __init__(self, options: ClientOptions) -> None:
        self.options = options
        self.closed = False
        self.failure: str | None = None
        self._pid = os.getpid()
        self._deadline: Deadline | None = None

    @property
    def deadline(self) -> Deadline:
        """That of the learner's present call. All of the call's waits share it."""
        if self._deadline is None:
            self._deadline = Deadline(self.options.timeout)
        return self._deadline

    def begin_call(self) -> None:
        if self.barrier:
            self.barrier()
        self._deadline = None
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
    def wait(self, enough: Callable[[], bool], advice: str) -> None:
        """Wait until `enough` jobs are done. At the deadline, raise an error with this advice."""

    @abstractmethod
    def settle(self) -> None:
        """Wait for every job."""

    def run(self, jobs: list[Any], advice: str = REPEAT) -> None:
        """Carry out the jobs, and raise the first error among them."""
        if not jobs:
            return
        self.submit(jobs)
        self.wait(lambda: all(job.done() for job in jobs), advice)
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

    def close(self, grace: float, cause: BaseException | None = None) -> None:
        """`grace` is the seconds that users' own envs are given to finish, as a video must.

        `cause` is the exception that the learner is ending with, if the caller knows of one.
        """
        if not self.closed and os.getpid() == self._pid:
            self.closed, self.failure = True, failures.describe(cause or failures.uncaught())
            self._close(grace)

    @abstractmethod
    def _close(self, grace: float) -> None: ...
