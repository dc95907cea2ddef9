"""Runs a function over chunks of a list on all cores, and yields the results in order."""

import os
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from imagerec.errors import ImagerecError
from imagerec.runtime.blas import ONE_THREAD_ENVIRONMENT
from imagerec.runtime.machine import usable_cores

if TYPE_CHECKING:
    from concurrent.futures import Executor


CHUNK_SECONDS = 0.06
WORTH_FORKING, WORTH_SPAWNING = 0.1, 0.6  # Seconds of work left that repay starting workers.
QUEUED_PER_WORKER = 2
HELD_RESULTS = 32  # How far this process runs ahead while the workers start.


def map_chunks[Result](
    function: Callable[[Sequence[str]], Result],
    items: Sequence[str],
    largest_chunk: int,
    processes: int | None,
) -> Iterator[Result]:
    """This process works too, and times itself to learn whether workers would repay their start."""
    position, size = 0, 1
    while position < len(items):
        started = time.perf_counter()
        result = function(items[position : position + size])
        pace = (time.perf_counter() - started) / size + 1e-9
        position += size
        # Chunks grow slowly, so that one slow first call, with its imports, decides nothing.
        size = max(1, min(int(CHUNK_SECONDS / pace), 4 * size, largest_chunk))
        yield result
        seconds_left = (len(items) - position) * pace
        if position > 1 and seconds_left > WORTH_FORKING and processes != 1:
            workers = min(processes or usable_cores(), len(items) - position) - 1
            if workers and (pool := _start_pool(workers, seconds_left)):
                size = max(1, min(int(CHUNK_SECONDS / pace), largest_chunk))
                chunks = _tapering(items[position:], size, workers + 1)
                yield from _share(function, chunks, pool, workers)
                return


def _tapering(items: Sequence[str], size: int, processes: int) -> Iterator[Sequence[str]]:
    """Long chunks cost the least to hand over, and short ones at the end leave nobody waiting."""
    start = 0
    while start < len(items):
        end = start + max(1, size // 12, min(size, (len(items) - start) // (4 * processes)))
        yield items[start:end]
        start = end


def _share[Result](
    function: Callable[[Sequence[str]], Result],
    chunks: Iterator[Sequence[str]],
    pool: Executor,
    workers: int,
) -> Iterator[Result]:
    from concurrent.futures import BrokenExecutor, Future

    pending: deque[Future[Result]] = deque()
    try:
        for chunk in chunks:
            if sum(not future.done() for future in pending) < QUEUED_PER_WORKER * workers:
                pending.append(pool.submit(function, chunk))
            else:
                pending.append(Future())
                pending[-1].set_result(function(chunk))
            while pending and (pending[0].done() or len(pending) > HELD_RESULTS + 4 * workers):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BrokenExecutor:
        raise ImagerecError(
            "A process that was decoding images died, perhaps for lack of memory."
            " Try again with --threads 1."
        ) from None
    finally:
        pool.shutdown(wait=True)


def _start_pool(workers: int, seconds_left: float) -> Executor | None:
    import multiprocessing

    if multiprocessing.current_process().daemon:  # Such a process may have no children.
        return None
    options: dict[str, Any] = {"initializer": _prepare_worker, "initargs": (os.getpid(),)}
    may_fork = multiprocessing.get_start_method(allow_none=True) in (None, "fork")
    try:
        # Forking takes milliseconds, but is safe only in a process with a single thread.
        if may_fork and sys.platform == "linux" and len(os.listdir("/proc/self/task")) == 1:
            from concurrent.futures import ProcessPoolExecutor

            return ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), **options)
        if seconds_left > WORTH_SPAWNING:
            import loky  # Unlike `spawn`, it does not import the caller's script again.

            pool: Executor = loky.ProcessPoolExecutor(
                workers, env=ONE_THREAD_ENVIRONMENT, **options
            )
            return pool
    except OSError, NotImplementedError:  # Some sandboxes have no semaphores.
        pass
    return None


def _prepare_worker(parent: int) -> None:
    """Leave Ctrl-C to the parent, and do not outlive it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def follow_parent() -> None:
        if sys.platform == "win32":  # There an orphan keeps the number of its dead parent.
            import psutil

            with suppress(psutil.NoSuchProcess):
                psutil.Process(parent).wait()
        else:
            while os.getppid() == parent:
                time.sleep(0.1)
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
