"""What is asked of the operating system. Every Linux-only call is here, with a fallback."""

import ctypes
import gc
import io
import os
import signal
import sys
import tempfile
import threading
import time
from contextlib import suppress

import psutil

from envserver_client.system.machine import cgroup_numbers

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 64 << 20


def usable_memory() -> int:
    caps = [*cgroup_numbers("", "memory.max"), *cgroup_numbers("memory", "memory.limit_in_bytes")]
    caps += cgroup_numbers("", "memory.high")  # past it, the kernel brings a job to a crawl
    return min([int(psutil.virtual_memory().total), *(cap for (cap,) in caps)])


def exit_with_parent(parent: int) -> None:
    """End this process when its parent ends. On Linux this works even if it is stuck in C.

    The parent must have started this process from its main thread.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    else:
        threading.Thread(target=_watch_parent, args=(parent,), daemon=True).start()
    if os.getppid() != parent:
        os._exit(1)


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def flush_all_files() -> None:
    """Write out what Python's files and C's hold, as the end of a program does."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom):
            with suppress(OSError, ValueError):
                each.flush()
    ctypes.CDLL(None).fflush(None)


def keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks, which each step would then fault in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 2)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def assign_cores(workers: int) -> list[int | None]:
    """A core for each of a pool's workers if there are as many as cores, and otherwise None."""
    cores = sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else []
    return [*cores] if len(cores) == workers else [None] * workers


def pin_to_core(core: int) -> None:
    """Keep every thread of this process on one core, and so its data in that core's cache."""
    if sys.platform == "linux":
        with suppress(OSError):
            for thread in psutil.Process().threads():
                os.sched_setaffinity(thread.id, {core})


def anonymous_file(size: int) -> int:
    """The descriptor of a file of zeros that has no name, and so cannot be left behind."""
    if hasattr(os, "memfd_create"):  # not on macOS, nor in a Python built for an old glibc
        fd = os.memfd_create("envserver")
    else:
        with tempfile.TemporaryFile() as file:
            fd = os.dup(file.fileno())
    os.ftruncate(fd, size)
    return fd
