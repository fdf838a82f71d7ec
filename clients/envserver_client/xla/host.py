"""Calls from a compiled JAX program back to a pool."""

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
from jax.experimental import io_callback

from envserver_client.pool.base import Pool
from envserver_client.xla.arguments import pack, unpack
from envserver_client.xla.pending import caller_is_waiting, wait_for_programs

_HANDLE = np.zeros(8, np.uint8)
"""It has the peers' shape, and no meaning: the order of calls does not depend on it."""
_AFTER_AN_ERROR = "The envs take no compiled step until a method of the pool has raised this error."

_inside = threading.local()
_barriers: "weakref.WeakSet[_Barrier]" = weakref.WeakSet()
_unseen: "dict[_Barrier, Exception]" = {}
"""The errors that have been raised to nobody. They outlive their pools."""


class _Barrier:
    """Stands between a pool's own methods and the calls that compiled programs make to it."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._latest_call = timeout, time.monotonic()
        self._error: Exception | None = None
        self._calling = threading.RLock()

    def __call__(self) -> None:
        """Wait for the calls that JAX has yet to make, and raise the error of any that failed."""
        if getattr(_inside, "callback", False):
            return
        self.wait()
        if (error := self.take_error()) is not None:
            _unseen.pop(self, None)
            raise error

    def take_error(self) -> Exception | None:
        with self._calling:
            error, self._error = self._error, None
        return error

    def wait(self) -> None:
        wait_for_programs(lambda: time.monotonic() - self._latest_call < self._timeout)

    def run(self, call: Callable[[], list[Any]]) -> list[Any] | None:
        """The result of a program's call, or None if it or an earlier one has failed."""
        with self._calling:
            if (error := self._error) is None:
                try:
                    _inside.callback = True
                    return call()
                except Exception as failure:
                    error = self._error = _unseen[self] = failure
                    logging.getLogger("envserver").error("%s %s", error, _AFTER_AN_ERROR)
                finally:
                    _inside.callback, self._latest_call = False, time.monotonic()
        if caller_is_waiting():
            _unseen.pop(self, None)
            raise RuntimeError(f"{error} {_AFTER_AN_ERROR}") from error
        return None


def _barrier_of(pool: Pool) -> _Barrier:
    if not isinstance(pool.barrier, _Barrier):
        pool.barrier = _Barrier(pool.options.timeout)
        _barriers.add(pool.barrier)
    return pool.barrier


def new_handle(pool: Pool) -> Any:
    """From now on, the pool's own methods wait for the calls that JAX has yet to make."""
    _barrier_of(pool)()
    pool.check_open()
    return jax.numpy.asarray(_HANDLE)


def host_function(
    pool: Pool, function: Callable[..., Any], example: Any
) -> Callable[..., tuple[Any, Any]]:
    """`function`, for use in a traced program, where it gives a handle and its result.

    It is given NumPy arrays. Its result must have the structure and the shapes of `example`, and is
    converted to its dtypes. Ordered callbacks are never dropped, merged or reordered.
    """
    structure: Any
    leaves, structure = jax.tree_util.tree_flatten((_HANDLE, example))
    dtypes = [jax.dtypes.canonicalize_dtype(leaf.dtype) for leaf in leaves]
    shapes = [
        jax.ShapeDtypeStruct(leaf.shape, dtype) for leaf, dtype in zip(leaves, dtypes, strict=True)
    ]
    barrier = _barrier_of(pool)

    def callback(*arguments: Any) -> list[Any]:
        def call() -> list[Any]:
            result = function(*unpack(arguments))
            return list(map(np.asarray, structure.flatten_up_to((_HANDLE, result)), dtypes))

        return barrier.run(call) or [np.zeros(each.shape, each.dtype) for each in shapes]

    def traced(*arguments: Any) -> tuple[Any, Any]:
        handle, result = structure.unflatten(
            io_callback(callback, shapes, *pack(arguments), ordered=True)
        )
        return handle, result

    return traced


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
