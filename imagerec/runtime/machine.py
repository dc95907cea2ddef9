"""The cores and the memory that this process may use."""

import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

OWN_CGROUPS, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


@cache
def usable_cores() -> int:
    """Count the cores that CPU affinity and cgroup quotas leave to this process."""
    import loky

    quotas = [*_limits("", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([int(loky.cpu_count()), *(math.ceil(time / period) for time, period in quotas)])


def available_memory() -> int:
    """Return the bytes that this process can expect to allocate."""
    import psutil

    limits = [
        *_limits("", "memory.max"),
        *_limits("", "memory.high"),  # Beyond this, the process is slowed to a crawl.
        *_limits("memory", "memory.limit_in_bytes"),
    ]
    return min([psutil.virtual_memory().available, *(limit for (limit,) in limits)])


def _limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in the named files of each cgroup that sets this limit on the process.

    Slurm and systemd set limits on an ancestor of the process's own cgroup, and containers on the
    root. In cgroups version 2, the controller's name is empty.
    """
    with suppress(OSError):  # Only Linux has cgroups.
        for line in OWN_CGROUPS.read_text(errors="surrogateescape").splitlines():
            _, controllers, own = line.split(":", 2)
            if controller not in controllers.split(","):
                continue
            path = PurePosixPath(own.lstrip("/"))
            for folder in (CGROUP_ROOT / controller / one for one in (path, *path.parents)):
                with suppress(OSError, ValueError):  # There is no such file, or it says "max".
                    text = " ".join((folder / name).read_text() for name in file_names)
                    numbers = [int(word) for word in text.split()]
                    if min(numbers) > 0:  # Version 1 writes -1 for no limit.
                        yield numbers


@cache
def keep_freed_memory() -> None:
    """Tell glibc to reuse freed arrays: page faults on fresh ones cost a fifth of a step.

    This cannot be undone, so it is for training and the command line, and not for prediction
    inside another program.
    """
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # From <malloc.h>.
        # glibc 2.34 and older refuse more than 32 MB. Setting the trim threshold alone would pin
        # the mmap threshold at its initial 128 kB.
        if mallopt(mmap_threshold, 128 << 20) or mallopt(mmap_threshold, 32 << 20):
            mallopt(trim_threshold, 1 << 30)
            mallopt(arena_max, 1)  # Threads' own arenas return memory whatever the thresholds.
