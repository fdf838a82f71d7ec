"""The exception, if any, that a learner is ending with. Its daemon shows it with the run."""

import sys
import threading
import traceback

_LONGEST = 500


def describe(error: BaseException | None) -> str | None:
    """None for no error, and for the ways in which a program is ended on purpose."""
    succeeded = isinstance(error, SystemExit) and not error.code
    if error is None or succeeded or isinstance(error, KeyboardInterrupt | GeneratorExit):
        return None
    text = "".join(traceback.format_exception_only(error)).strip()
    return text[:_LONGEST].encode(errors="replace").decode()


def uncaught() -> BaseException | None:
    """While the interpreter exits, the exception that has made it. A prompt's are not that."""
    exiting = not threading.main_thread().is_alive() and not hasattr(sys, "ps1")
    return getattr(sys, "last_value", None) if exiting else None
