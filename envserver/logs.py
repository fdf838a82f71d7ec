"""The log of a server's processes."""

import logging
import os
import sys
import time
from contextlib import suppress
from functools import partial

_REFUSALS_A_MINUTE = 20

refusals = logging.getLogger("envserver.refusals")
"""For what others can cause as often as they like. Its rate is bounded."""


class _Bounded(logging.Filter):
    """In each minute it passes the first few texts, once each."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[str] = set()
        self._until, self._left_out = 0.0, 0

    def filter(self, record: logging.LogRecord) -> bool:
        if (now := time.monotonic()) > self._until:
            self._seen, self._until = set(), now + 60
        if (text := record.getMessage()) in self._seen or len(self._seen) >= _REFUSALS_A_MINUTE:
            self._left_out += 1
            return False
        self._seen.add(text)
        if self._left_out:
            record.msg, record.args = (
                "%s (%d earlier refusals are left out)",
                (text, self._left_out),
            )
            self._left_out = 0
        return True


refusals.addFilter(_Bounded())


def follow(path: str | None) -> None:
    """If the log has been moved away, as by logrotate, write to its path again."""
    if path is None:
        return
    with suppress(OSError):
        if os.path.samestat(os.stat(path), os.fstat(2)):
            return
    with suppress(OSError), open(path, "ab", opener=partial(os.open, mode=0o600)) as file:
        with suppress(OSError):
            os.fchmod(file.fileno(), os.fstat(file.fileno()).st_mode & 0o700)
        for fd in (1, 2) if os.path.sameopenfile(1, 2) else (2,):
            os.dup2(file.fileno(), fd)


def log_to_stderr(role: str, level: int = logging.INFO, path: str | None = None) -> None:
    """`path` is the file that stderr is, if that is known."""

    def before_each_line(_: logging.LogRecord) -> bool:
        follow(path)
        return True

    (handler := logging.StreamHandler(sys.stderr)).addFilter(before_each_line)
    logging.basicConfig(
        level=level,
        format=f"%(asctime)s envserver {role} %(process)d %(levelname)s %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
        handlers=[handler],
    )
