"""How much of its machine this process may use."""

import ctypes
import getpass
import math
import os
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_OPENMP_LIBRARY = re.compile(r"/.*/lib[gi]?omp[^/\n]*\.so[^/\n]*$", re.MULTILINE)

OPENMP_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
"""With any of these set, importing a library such as torch pins the main thread to one core."""


def user_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container may have no entry for its user
        return f"uid {os.getuid()}"


def job_cores() -> set[int]:
    """The cores that the program was started on. It is empty where the system does not say."""
    if sys.platform != "linux":
        return set()
    cores = os.sched_getaffinity(0)
    if any(name in os.environ for name in OPENMP_BINDING):
        for path in set(_OPENMP_LIBRARY.findall(Path("/proc/self/maps").read_text())):
            with suppress(OSError, AttributeError):
                cores |= _openmp_cores(ctypes.CDLL(path))
    return cores


def _openmp_cores(library: ctypes.CDLL) -> set[int]:
    cores: set[int] = set()
    for place in range(library.omp_get_num_places()):
        ids = (ctypes.c_int * library.omp_get_place_num_procs(place))()
        library.omp_get_place_proc_ids(place, ids)
        cores.update(ids)
    return cores


def run_on(cores: set[int]) -> None:
    """Let the calling thread, and what it starts from now on, use these `job_cores`."""
    if cores:
        with suppress(OSError):
            os.sched_setaffinity(0, cores)


def run_as_batch_job() -> None:
    """Stop this thread from preempting a learner that is still sending to its other shards."""
    if sys.platform == "linux":
        with suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


def usable_cores() -> int:
    """How many cores this process may use, given its job's and its cgroups' CPU quotas."""
    cores = len(job_cores()) or os.cpu_count() or 1
    allotted = os.environ.get("SLURM_CPUS_PER_TASK", "")
    if allotted.isdecimal() and cores == os.cpu_count():  # this Slurm binds no cores
        cores = max(1, min(cores, int(allotted)))
    quotas = list(cgroup_numbers("", "cpu.max"))
    old_style = (cgroup_numbers("cpu", f"cpu.cfs_{name}_us") for name in ("quota", "period"))
    quotas += [quota + period for quota, period in zip(*old_style, strict=False)]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def cgroup_numbers(controller: str, name: str) -> Iterator[list[int]]:
    """The numbers in the file `name` of this process's cgroup, and of each cgroup above it.

    In cgroups version 1 each controller has a tree of its own. Version 2's has the name "".
    """
    own = Path()
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            yield [int(word) for word in (_CGROUPS / controller / group / name).read_text().split()]
