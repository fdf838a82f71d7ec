"""One call at a time on a pool, and each call wholly or not at all.

Python may run a signal's handler, or switch threads, whenever a function is called or a loop turns.
So a call can meet another that is half done, and any call can be ended by an exception that is not
its own, such as Ctrl-C's. The guard refuses the first kind. For the second, each call changes the
envs in a single `start`, and beforehand leaves a `cleanup`. The next call runs that first, and so
brings the client's own records into line with whatever happened.
"""

import time
from collections.abc import Callable
from functools import wraps
from threading import get_ident
from typing import Any, TypeVar, cast

from envserver_client.errors import CallOrderError
from envserver_client.pool.base import Pool
from envserver_client.system.clock import Deadline

Method = TypeVar("Method", bound=Callable[..., Any])
Call = list[int]
"""Stands for one call, by its identity, and holds its thread."""

_PAUSE_SECONDS = 0.002
_FROM_A_HANDLER = (
    "The pool is in the middle of another call on this thread, as when a signal's handler "
    "interrupts a step, so this call has done nothing. Only save, snapshot, stats and close work "
    "there. Have the handler set a flag, and act on it between two steps."
)
_FROM_A_THREAD = (
    "Another thread is in a call on this pool, so this call has done nothing. Use a pool from one "
    "thread at a time, or share it under a lock."
)


class Guard:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        self.active: dict[None, Call] = {}
        """The call that is under way, if any. Unlike a lock's `acquire`, `setdefault` leaves proof
        of who has won, even if an exception comes just as it returns."""
        self.cleanup: Callable[[], None] | None = None
        """Left by a call that has not returned. It may be interrupted too, and run again."""
        self.after_call: Callable[[], None] | None = None
        """A `close` that has interrupted the present call."""

    def enter(self, call: Call) -> None:
        pool = self.pool
        if pool.barrier:
            pool.barrier()
        if self.active.setdefault(None, call) is not call:
            pool.check_open()
            raise CallOrderError(_FROM_A_HANDLER if self.has_interrupted() else _FROM_A_THREAD)
        pool.check_open()
        pool.call_deadline = None
        if self.cleanup:
            self.cleanup()
            self.cleanup = None

    def has_interrupted(self) -> bool:
        """Whether a call is under way further down this thread's stack, and so stands still."""
        return self.active.get(None) == [get_ident()]

    def close(self, close: Callable[[], None]) -> None:
        """End any wait of the call that is under way, and `close` the pool once that has left."""
        pool, active, call = self.pool, self.active, [get_ident()]
        if pool.is_inherited():
            return
        pool.closed, deadline = True, Deadline(pool.options.timeout)
        try:
            while active.setdefault(None, call) is not call:
                if self.has_interrupted() or not deadline.left():
                    self.after_call = close
                    return
                time.sleep(_PAUSE_SECONDS)
            self.cleanup = self.after_call = None
            close()
        finally:
            if None in active and active[None] is call:
                del active[None]


def guarded(method: Method) -> Method:
    """For a public method of an object that has its pool's `_guard`."""

    @wraps(method)
    def one_call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        guard, call = self._guard, [get_ident()]
        active, pool = guard.active, guard.pool
        try:
            if (
                pool.barrier
                or active.setdefault(None, call) is not call
                or pool.closed
                or guard.cleanup
            ):
                guard.enter(call)
            else:  # which is all that `enter` would do
                pool.call_deadline = None
            result = method(self, *args, **kwargs)
            guard.cleanup = None  # nothing is called from here on, so the result cannot be lost
            return result
        finally:
            if None in active and active[None] is call:
                del active[None]
                if guard.after_call:
                    guard.close(guard.after_call)

    return cast(Method, one_call)
