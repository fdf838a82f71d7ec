"""What is asked of the operating system. Every Linux-only call is here, with a fallback."""

import ctypes
import math
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_PR_SET_PDEATHSIG = 1
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 64 << 20
_CGROUPS = Path("/sys/fs/cgroup")
_ENOUGH_FILES = 65_536


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its cgroups' CPU quotas."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = list(_cgroup_numbers("cpu.max"))
    old_style = (_cgroup_numbers(f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period"))
    quotas += [quota + period for quota, period in zip(*old_style, strict=False)]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def usable_memory() -> int:
    caps = [*_cgroup_numbers("memory.max"), *_cgroup_numbers("memory/memory.limit_in_bytes")]
    return min([int(psutil.virtual_memory().total), *(cap for (cap,) in caps)])


def _cgroup_numbers(name: str) -> Iterator[list[int]]:
    """The numbers in the file `name` of this process's cgroup, and of each cgroup above it."""
    own = Path()
    with suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            yield [int(word) for word in (_CGROUPS / group / name).read_text().split()]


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


def keep_freed_memory() -> None:
    """Stop glibc from returning large freed blocks, which each step would then fault in again."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 2)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def run_as_batch_job() -> None:
    """Stop this thread from preempting a learner that is still sending to its other shards."""
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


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
    if sys.platform == "linux":
        fd = os.memfd_create("envserver")
    else:
        with tempfile.TemporaryFile() as file:
            fd = os.dup(file.fileno())
    os.ftruncate(fd, size)
    return fd


def allow_many_files() -> None:
    """Raise the limit on open files, often 1,024: the broker needs several for each worker."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _ENOUGH_FILES if hard == resource.RLIM_INFINITY else min(hard, _ENOUGH_FILES)
    with suppress(OSError, ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
