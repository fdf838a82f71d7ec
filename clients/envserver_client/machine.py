"""How much of its machine this process may use."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """The cores that this process may use, given its affinity and its cgroups' CPU quotas."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = list(cgroup_numbers("cpu.max"))
    old_style = (cgroup_numbers(f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period"))
    quotas += [quota + period for quota, period in zip(*old_style, strict=False)]
    return min([cores, *(math.ceil(quota / period) for quota, period in quotas if quota > 0)])


def cgroup_numbers(name: str) -> Iterator[list[int]]:
    """The numbers in the file `name` of this process's cgroup, and of each cgroup above it."""
    own = Path()
    with suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().split("0::/")[1].strip())
    for group in (own, *own.parents):
        with suppress(OSError, ValueError):
            yield [int(word) for word in (_CGROUPS / group / name).read_text().split()]
