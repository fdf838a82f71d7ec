"""What JAX has yet to do, in any thread. Its own barrier covers only the thread that calls it."""

import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from traceback import walk_stack
from types import FrameType

import jax

_POLL_SECONDS = 0.002
_DISPATCH_SECONDS = 0.2
"""Ample for a call that has queued its program to return."""


def wait_for_programs(still_stepping: Callable[[], bool]) -> None:
    """Wait for the programs that have been called. JAX reports their errors to their callers.

    One that is queued has results that are not ready. One that runs at once has none yet, but its
    caller is still inside JAX. Such a thread may also be there for ever, for another reason, so it
    is waited for only while `still_stepping`.
    """
    with suppress(RuntimeError):
        jax.effects_barrier()
    if _frames_of_jax(sys._getframe()):  # a callback must not wait for its own program
        return
    calls = _calls_in_other_threads()
    while calls and still_stepping():
        time.sleep(_POLL_SECONDS)
        calls &= _calls_in_other_threads()
    for array in jax.live_arrays():
        with suppress(RuntimeError):
            array.block_until_ready()


def caller_is_waiting() -> bool:
    """In a callback: whether the call of its program has yet to return.

    Only then may the callback raise. Once a queued program has failed, JAX fails every later
    program of that thread that has an ordered callback, and has no public way to end that.
    """
    if not _all_ready():
        return False
    time.sleep(_DISPATCH_SECONDS)
    return _all_ready()


def _all_ready() -> bool:
    try:
        return all(array.is_ready() for array in jax.live_arrays())
    except RuntimeError:  # another thread has just donated one to a program
        return False


def _calls_in_other_threads() -> set[FrameType]:
    tops = sys._current_frames()
    del tops[threading.get_ident()]
    return {frame for top in tops.values() for frame in _frames_of_jax(top)}


def _frames_of_jax(top: FrameType) -> list[FrameType]:
    frames = (frame for frame, _ in walk_stack(top))
    return [each for each in frames if str(each.f_globals.get("__name__")).startswith("jax.")]
