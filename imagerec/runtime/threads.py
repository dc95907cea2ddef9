"""What this machine offers: cores, memory, and threads that share out array work."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from imagerec.runtime.mpi import ALONE, Ranks

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def usable_cores() -> int:
    """Count the cores that CPU affinity and container quotas leave to this process."""
    import loky

    return int(loky.cpu_count())


def available_memory() -> int:
    """Return the bytes that this process can expect to allocate."""
    import psutil

    available: int = psutil.virtual_memory().available
    for container_limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):  # There is no such file, or it says "max".
            available = min(available, int(Path("/sys/fs/cgroup", container_limit).read_text()))
    return available


@cache
def keep_freed_memory() -> None:
    """Tell glibc to reuse freed arrays: page faults on fresh ones cost a fifth of a step."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8  # From <malloc.h>.
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 1 << 27)
        mallopt(arena_max, 1)  # Threads' own arenas return memory whatever the thresholds.


class ThreadPool:
    """Threads that each run single-threaded BLAS, so that results do not depend on their number.

    The calling thread is one of them. The others start when there is first work for them. Each of
    the `ranks` has a pool, and by default the pools of one host divide its cores.
    """

    def __init__(self, threads: int | None = None, ranks: Ranks = ALONE) -> None:
        self.ranks, sharing = ranks, ranks.neighbours.on_cores
        # None stands for all cores, which are counted only when there is work for them.
        self.threads = threads or (max(1, usable_cores() // sharing) if sharing > 1 else None)
        self._helpers: Executor | None = None
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        from threadpoolctl import threadpool_limits

        keep_freed_memory()
        self._cleanup.enter_context(threadpool_limits(1, user_api="blas"))
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()
        self._helpers = None

    @property
    def size(self) -> int:
        return self.threads or usable_cores()

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return `function` of each item, in order."""
        if len(items) <= 1 or self.size == 1:
            return [function(item) for item in items]
        if self._helpers is None:
            from concurrent.futures import ThreadPoolExecutor

            self._helpers = self._cleanup.enter_context(ThreadPoolExecutor(self.size - 1))

        waiting = iter(range(len(items)))
        results: dict[int, Result] = {}

        def work() -> None:
            for index in waiting:
                results[index] = function(items[index])

        helping = [self._helpers.submit(work) for _ in range(min(self.size, len(items)) - 1)]
        try:
            work()
        finally:
            list(waiting)  # After an error or Ctrl-C, leave the helpers nothing more to start.
        for helper in helping:
            helper.result()
        return [results[index] for index in range(len(items))]
