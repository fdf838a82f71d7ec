"""What the vector env needs of a pool, wherever its envs run."""

import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Protocol

from gymnasium import Space
from numpy.typing import NDArray

from envserver_client.errors import (
    ArgumentError,
    CallOrderError,
    DeadlineError,
    EnvServerError,
    WorkerError,
)
from envserver_client.frames.rings import Out
from envserver_client.options.settings import ResetRule
from envserver_client.pool.layout import Layout, Piece
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.spaces import is_same_space
from envserver_client.system import failures
from envserver_client.system.clock import Deadline
from envserver_client.system.variables import warn_once
from envserver_client.table import Ints, Rows

log = logging.getLogger("envserver")

_HURRIED_SECONDS = 1.5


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


@dataclass
class Stats:
    """The counts of a whole pool, as `envs.stats()` gives them."""

    steps: int = 0
    bytes_received: int = 0
    bytes_sent: int = 0
    resends: int = 0
    recoveries: int = 0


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
        log.warning("%s", text)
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
        """From here on every call is refused, and every wait of a call ends."""
        self._closing: list[Job] = []
        self._released = False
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
        self._deadline = None
        if self.closed or os.getpid() != self._pid:
            self.check_open()

    def check_open(self) -> None:
        if self.is_inherited():
            raise CallOrderError("This pool belongs to the process that opened it, not to a fork.")
        if self.closed:
            raise CallOrderError("This pool is closed.")

    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    @abstractmethod
    def step_job(self, piece: Piece, actions: Any, out: Out, places: Rows) -> Job:
        """A job that steps a piece's envs with their actions. Nothing moves before `submit`."""

    @abstractmethod
    def reset_job(
        self, piece: Piece, seeds: list[int | None], options: Any, rule: ResetRule
    ) -> Job: ...

    @abstractmethod
    def submit(self, jobs: list[Any]) -> None:
        """Start the jobs and return at once. Each shard does its own in order."""

    def wait(self, enough: Callable[[], bool], advice: str) -> None:
        """Wait until `enough` jobs are done. At the deadline, raise an error with this advice."""
        self._wait(lambda: enough() or self.closed, self.deadline, advice)
        if self.closed and not enough():
            self.check_open()

    @abstractmethod
    def _wait(self, enough: Callable[[], bool], deadline: Deadline, advice: str) -> None: ...

    @abstractmethod
    def settle(self) -> None:
        """Wait for every job."""

    def run(self, jobs: list[Any], advice: str = REPEAT) -> None:
        """Carry out the jobs, and raise the first error among them."""
        if jobs:
            self.submit(jobs)
            self.wait(lambda: all(job.done() for job in jobs), advice)
            raise_first_error(jobs)

    @abstractmethod
    def call(
        self, ids: Ints | None, name: str, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Any, ...]: ...

    @abstractmethod
    def set_attr(self, ids: Ints | None, name: str, values: list[Any]) -> None: ...

    @abstractmethod
    def snapshot(self, ids: Ints | None) -> tuple[bytes, ...]: ...

    @abstractmethod
    def peek(self, ids: Ints | None) -> tuple[bytes, ...]:
        """`snapshot`, from within another call that stands still at any point and will go on.

        It changes nothing that this call uses. The states are those after every submitted job.
        """

    @abstractmethod
    def restore_jobs(
        self,
        ids: Ints | None,
        states: list[bytes],
        seeds: list[int | None] | None,
        known_to_fit: bool,
    ) -> list[Job]:
        """Jobs that restore, and seed, either all of the envs or none."""

    @abstractmethod
    def stats(self) -> Stats: ...

    @abstractmethod
    def workers(self) -> list[dict[str, Any]]: ...

    def close(self, hurried: bool, cause: BaseException | None = None) -> None:
        """Close users' own envs, free everything, and raise what their `close` has raised.

        If `hurried`, a step that is under way is not waited for long. `cause` is the exception that
        the learner is ending with, if the caller knows of one. A second call finishes a first one
        that was interrupted.
        """
        if self._released:
            return
        self.closed = True
        self.failure = self.failure or failures.describe(cause or failures.uncaught())
        if hasattr(self, "spec") and not self.spec.supports_snapshots:
            with suppress(EnvServerError):  # `_report_closing` says which envs it has cost
                self._close_envs(hurried)
        self._release()
        self._released = True
        self._report_closing()

    def _close_envs(self, hurried: bool) -> None:
        if not (self._closing and self._closing[0].submitted):
            self._closing = self._close_jobs()
            self.submit(self._closing)
        timeout, jobs = self.options.timeout, self._closing

        def busy() -> set[int]:
            """The shards that have yet to get to their closing."""
            return {job.shard for job in self._unfinished() if job not in jobs}

        def closed() -> bool:
            stuck = busy()
            return all(job.done() or job.shard in stuck for job in jobs)

        patience = min(_HURRIED_SECONDS, timeout) if hurried else timeout
        for enough, seconds in ((lambda: not busy(), patience), (closed, timeout)):
            with suppress(DeadlineError):
                self._wait(enough, Deadline(seconds), "")

    def _report_closing(self) -> None:
        jobs, self._closing = self._closing, []
        for job in jobs:
            if not job.done() or isinstance(job.error(), WorkerError):
                envs, why = self.layout.shards[job.shard], job.error() or "They did not answer."
                log.warning("Envs %d to %d could not be closed. %s", envs[0], envs[-1], why)
        raise_first_error(job for job in jobs if not isinstance(job.error(), WorkerError))

    @abstractmethod
    def _close_jobs(self) -> list[Job]:
        """For each shard, a job that closes its envs."""

    @abstractmethod
    def _unfinished(self) -> Sequence[Job]:
        """In a pool of users' own envs, the jobs that are not done."""

    @abstractmethod
    def _release(self) -> None:
        """End the workers or threads. This may be called again."""


def raise_first_error(jobs: Iterable[Job]) -> None:
    for job in jobs:
        if error := job.error():
            raise error
