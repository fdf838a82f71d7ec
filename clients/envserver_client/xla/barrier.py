"""What stands between a pool's own methods and the calls that compiled programs make to it."""

import atexit
import logging
import os
import sys
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from envserver_client.pool.base import Pool
from envserver_client.xla.pending import caller_is_waiting, wait_for_programs

HANDLE = np.zeros(8, np.uint8)
"""It has the peers' shape, and no meaning: the order of calls does not depend on it."""
_AFTER_AN_ERROR = "The envs take no compiled step until a method of the pool has raised this error."

_inside = threading.local()
_barriers: "weakref.WeakSet[Barrier]" = weakref.WeakSet()
_unseen: "dict[Barrier, Exception]" = {}
"""The errors that have been raised to nobody. They outlive their pools."""


class Barrier:
    def __init__(self, timeout: float) -> None:
        self._timeout, self._latest_call = timeout, time.monotonic()
        self._error: Exception | None = None
        self._calling = threading.RLock()
        self.order = _new_order() if orders_by_ref() else None
        """If there is one, every call reads and writes it, which keeps the calls in order."""

    def __call__(self) -> None:
        """Wait for the calls that JAX has yet to make, and raise the error of any that failed."""
        if getattr(_inside, "callback", False):
            return
        self.wait()
        error = self.take_error()
        if self.order is not None and (error or self.order._refs._buf.is_deleted()):
            # A program that fails takes the ref's array with it. JAX has no public way to mend it.
            self.order._refs._buf = _new_order(self.order.sharding)._refs._buf
        if error is not None:
            _unseen.pop(self, None)
            raise error

    def take_error(self) -> Exception | None:
        with self._calling:
            error, self._error = self._error, None
        return error

    def wait(self) -> None:
        wait_for_programs(lambda: time.monotonic() - self._latest_call < self._timeout)

    def run(self, call: Callable[..., None], *arguments: Any) -> bool:
        """Make a program's call. If it or an earlier one has failed, raise or return False."""
        with self._calling:
            if (error := self._error) is None:
                try:
                    _inside.callback = True
                    call(*arguments)
                    return True
                except Exception as failure:
                    traceback.clear_frames(
                        failure.__traceback__
                    )  # they may point into XLA's memory
                    error = self._error = _unseen[self] = failure
                    logging.getLogger("envserver").error("%s %s", error, _AFTER_AN_ERROR)
                finally:
                    _inside.callback, self._latest_call = False, time.monotonic()
        if self.order is None:
            if not caller_is_waiting():
                return False
            _unseen.pop(self, None)
        raise RuntimeError(f"{error} {_AFTER_AN_ERROR}") from error


def orders_by_ref() -> bool:
    """JAX's own way is a token. On a GPU, XLA's compiler aborts if it meets one in a loop."""
    return jax.default_backend() == "gpu" and hasattr(jax, "new_ref")


def _new_order(device: Any = None) -> Any:
    with jax.ensure_compile_time_eval():
        return jax.new_ref(jax.device_put(HANDLE, device))


def barrier_of(pool: Pool) -> Barrier:
    if not isinstance(pool.barrier, Barrier):
        pool.barrier = Barrier(pool.options.timeout)
        _barriers.add(pool.barrier)
    return pool.barrier


class _FailingExit:
    """An `atexit` function cannot set the exit status, and to exit in one would skip the others.

    As a member of `sys`, the last module to be cleared, this goes after the program's own files.
    """

    def __del__(self, leave: Callable[[int], Any] = os._exit) -> None:
        leave(1)


@atexit.register
def _report_unseen_errors() -> None:
    for barrier in list(_barriers):
        barrier.wait()
        barrier.take_error()  # its traceback would keep the program's files from being closed
    while _unseen:
        print("A compiled program's call to envserver failed:", file=sys.stderr)
        traceback.print_exception(_unseen.popitem()[1])
        vars(sys)["_envserver_exit"] = _FailingExit()
