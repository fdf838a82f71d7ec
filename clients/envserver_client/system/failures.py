"""The exception, if any, that a learner is ending with. Its daemon shows it with the run."""

import dis
import sys
import threading
import traceback
from functools import cache, wraps
from itertools import starmap
from types import FrameType
from typing import NoReturn

_LONGEST = 500
_exits: list[tuple[SystemExit, list[tuple[FrameType, int]]]] = []
"""The main thread's latest, if it was a failure, with the instruction that each frame was at."""


def describe(error: BaseException | None) -> str | None:
    """None for no error, and for the ways in which a program is ended on purpose."""
    succeeded = isinstance(error, SystemExit) and not error.code
    if error is None or succeeded or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return None
    text = "".join(traceback.format_exception_only(error)).strip()
    text = text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"
    return text.encode(errors="replace").decode()


def uncaught() -> BaseException | None:
    """While the interpreter exits, the exception that has made it. A prompt's are not that."""
    exiting = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    if not exiting:
        return None
    ended = (error for error, frames in _exits if all(starmap(_was_left, frames)))
    return getattr(sys, "last_value", None) or next(ended, None)


def _was_left(frame: FrameType, instruction: int) -> bool:
    """Whether a frame went no further, or only through a `finally`, and so caught nothing."""
    return (
        frame.f_lasti == instruction or dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RERAISE"
    )


@cache
def watch_exit() -> None:
    """Python tells no hook the status that `sys.exit` was given, so that function is wrapped."""
    original = sys.exit

    @wraps(original)
    def exit(status: str | int | None = None, /) -> NoReturn:
        try:
            original(status)
        except SystemExit as error:
            if threading.current_thread() is threading.main_thread():
                frames = [
                    (frame, frame.f_lasti) for frame, _ in traceback.walk_stack(sys._getframe(1))
                ]
                _exits[:] = [(error, frames)] if error.code else []
            raise

    sys.exit = exit
