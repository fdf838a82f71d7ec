"""The limit on open files, which is often 1,024. libzmq aborts a process that runs into it."""

import os
import sys
from contextlib import suppress

from envserver_client.errors import LimitError

_PLENTY = 10_240  # the most that macOS grants


def reserve_files(count: int, who: str, always_raise: bool = False) -> None:
    """Make sure that `count` more can be opened, by raising the soft limit if need be.

    A server raises it always, since any number of clients may connect.
    """
    if sys.platform == "win32":
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        needed = len(os.listdir("/dev/fd")) + count
    except FileNotFoundError:
        needed = count
    except OSError:  # not even one is left
        needed = soft + count
    if soft == resource.RLIM_INFINITY or (needed <= soft and not always_raise):
        return
    if hard == resource.RLIM_INFINITY or needed <= hard:
        with suppress(OSError, ValueError):
            most = _PLENTY if hard == resource.RLIM_INFINITY else min(hard, _PLENTY)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(needed, most, soft), hard))
            return
    raise LimitError(
        f"{who} would need about {needed} open files, and its limit (ulimit -n) is {hard}. "
        "Raise that limit, or use fewer workers."
    )
