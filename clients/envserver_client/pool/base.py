"""What the vector env needs of a pool, wherever its envs run."""

import logging
import os
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypedDict, cast
from weakref import WeakSet

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Discrete
from numpy.typing import NDArray

from envserver_client import table as t
from envserver_client.errors import ArgumentError, CallOrderError, DeadlineError, EnvServerError
from envserver_client.frames.rings import Out
from envserver_client.frames.stacks import all_within
from envserver_client.options.actions import check_actions
from envserver_client.options.settings import DISABLED, SAME_STEP
from envserver_client.pool.layout import Layout
from envserver_client.pool.moves import Move
from envserver_client.pool.observations import ObservationCache
from envserver_client.protocol.spaces import is_same_space
from envserver_client.protocol.updates import WIRE_INT
from envserver_client.system import failures
from envserver_client.system.clock import Deadline
from envserver_client.system.variables import warn_once
from envserver_client.table import Ints

log = logging.getLogger("envserver")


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
    label: str = ""
    """What the envs are called, in the status and in the pool's `repr`."""
    protocol: str | None = None
    """Only its name. Its settings are among the envs' options."""


@dataclass
class Stats:
    """The running counts of a whole pool."""

    steps: int = 0
    bytes_received: int = 0
    bytes_sent: int = 0
    resends: int = 0
    recoveries: int = 0


class WorkerStats(TypedDict):
    pid: int
    port: int
    broker: str
    first_env: int
    num_envs: int
    relayed: bool


class PoolStats(TypedDict):
    """What `envs.stats()` returns."""

    steps: int
    bytes_received: int
    bytes_sent: int
    resends: int
    recoveries: int
    workers: list[WorkerStats]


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

    def new_cache(self, layout: Layout) -> ObservationCache:
        same_step = self.settings["autoreset_mode"] == SAME_STEP
        shape = self.observation_space, self.depth, self.frame_bytes
        return ObservationCache(layout, *shape, same_step)

    @property
    def is_atari(self) -> bool:
        """On either engine. Only these have snapshots."""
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
        _warn_of_slow_path(
            "the system refuses executable memory, so games are not translated to machine code"
        )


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


class Pool(ABC):
    """All arguments but actions arrive checked. `ids` are as in a `Move`."""

    spec: PoolSpec
    layout: Layout
    observations: ObservationCache
    """What each env showed after its latest move."""
    threads = 1
    """Of each worker."""
    takes_borrowed = False
    """Whether `start` can finish a borrowed move, whatever happens."""
    barrier: Callable[[], None] | None = None
    """Waits for calls that the learner has made, but that are yet to reach the pool."""

    def __init__(self, options: ClientOptions) -> None:
        self.options = options
        self.closed = False
        """From here on every call is refused, and every wait of a call ends."""
        self.ready: OrderedDict[int, EnvServerError | None] = OrderedDict()
        """The envs of collected moves that have finished, in that order, each with its error."""
        self.on_close: list[Callable[[], None]] = []
        self._released = False
        self.failure: str | None = None
        self._pid = os.getpid()
        self.call_deadline: Deadline | None = None
        """All waits of the learner's present call share it. It is made when it is first needed."""
        _POOLS.add(self)

    def deadline(self) -> Deadline:
        if self.call_deadline is None:
            self.call_deadline = Deadline(self.options.timeout)
        return self.call_deadline

    def check_open(self) -> None:
        if self.is_inherited():
            raise CallOrderError("This pool belongs to the process that opened it, not to a fork.")
        if self.closed:
            raise CallOrderError("This pool is closed.")

    def is_inherited(self) -> bool:
        return os.getpid() != self._pid

    @abstractmethod
    def start(self, move: Move) -> None:
        """Take on a move of at least one env, or raise and move nothing.

        None of its envs has another under way. An awaited move may be finished on return.
        """

    @abstractmethod
    def has_started(self, move: Move) -> bool:
        """For the latest move, whose `start` may have been interrupted."""

    @abstractmethod
    def finish(self, move: Move, advice: str) -> None:
        """Wait until the move is finished. At the deadline, raise an error with this advice."""

    @abstractmethod
    def wait_for_ready(self, count: int) -> None: ...

    @abstractmethod
    def settle(self, ids: Ints | None = None) -> None:
        """Wait until these envs, at least, have no move under way, and bring `ready` up to date."""

    def read(self, ids: Ints | None, out: Out) -> NDArray[Any]:
        """A copy of the stacks of envs that have no move under way."""
        return self.observations.read(ids, out)

    def check_step(self, ids: Ints | None, actions: Any) -> Any:
        """The checked actions, if these envs may take them."""
        phases, last_phase, choices = self._usual_step
        count = len(phases if ids is None else ids)
        if (
            type(actions) is np.ndarray
            and actions.dtype is WIRE_INT
            and actions.shape == (count,)
            and all_within(actions, None, 0, choices)
            and all_within(phases, ids, t.RUNNING, last_phase + 1)
        ):
            return actions
        counts, listed = self._action_counts, self.layout.listed(ids)
        counts = None if counts is None else counts[listed]
        actions = check_actions(self.spec.action_space, actions, len(listed), counts)
        autoreset = self.spec.settings["autoreset_mode"] != DISABLED
        t.check_can_step(self.observations.table, ids, 0, autoreset)
        return actions

    @cached_property
    def _usual_step(self) -> tuple[Ints, int, int]:
        """The envs' phases, the last that may step, and how many actions every env has, or 0."""
        space, settings = self.spec.action_space, self.spec.settings
        atari = self.spec.is_atari and isinstance(space, Discrete)
        choices = min(settings.get("action_counts", [cast(Discrete, space).n])) if atari else 0
        last_phase = t.RUNNING if settings["autoreset_mode"] == DISABLED else t.ENDED
        return self.observations.table[t.PHASE], last_phase, int(choices)

    @cached_property
    def _action_counts(self) -> Ints | None:
        counts = self.spec.settings.get("action_counts")
        return None if counts is None else np.array(counts)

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

        It changes nothing that this call uses. The states are those after every started move.
        """

    @abstractmethod
    def stats(self) -> Stats: ...

    def workers(self) -> list[WorkerStats]:
        return []

    def place(self) -> str:
        return "in this process"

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
        self._close(hurried)
        for each in self.on_close:
            each()
        self._released = True
        self._after_closing()

    @abstractmethod
    def _close(self, hurried: bool) -> None:
        """This may be called again."""

    @abstractmethod
    def _after_closing(self) -> None: ...


def _refuse_calls() -> None:
    for pool in _POOLS:
        pool.closed = True


_POOLS: WeakSet[Pool] = WeakSet()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_refuse_calls)
