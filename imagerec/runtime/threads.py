"""Threads that share out array work."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Self

from imagerec.runtime.blas import one_blas_thread
from imagerec.runtime.machine import usable_cores
from imagerec.runtime.mpi import ALONE, Ranks

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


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
        self._cleanup.enter_context(one_blas_thread())
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()
        self._helpers = None

    @property
    def size(self) -> int:
        return self.threads or usable_cores()

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> list[Result]:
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

        assist = one_blas_thread()(work)  # Some builds of BLAS keep a limit for each thread.
        helping = [self._helpers.submit(assist) for _ in range(min(self.size, len(items)) - 1)]
        try:
            work()
        finally:
            list(waiting)  # After an error or Ctrl-C, leave the helpers nothing more to start.
        for helper in helping:
            helper.result()
        return [results[index] for index in range(len(items))]

    def stream[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `function` of each item, in order, while the threads work a few items ahead."""
        work = one_blas_thread()(function)
        if len(items) <= 1 or self.size == 1:
            yield from map(work, items)
            return
        from concurrent.futures import ThreadPoolExecutor

        pending: deque[Future[Result]] = deque()
        workers = ThreadPoolExecutor(self.size)
        try:
            for item in items:
                pending.append(workers.submit(work, item))
                if len(pending) > 4 * self.size:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
        finally:
            workers.shutdown(cancel_futures=True)
