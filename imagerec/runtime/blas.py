"""Holds BLAS to one thread, because imagerec shares work between the cores itself."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

# A process sets these before it imports NumPy. BLAS then starts no threads, so the import is
# quicker and workers can be forked. Apple's Accelerate, unknown to threadpoolctl, has no other way.
ONE_THREAD_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}

_lock = threading.Lock()
_open_blocks = 0
_to_restore: dict[Any, int] = {}  # Libraries, and the numbers of threads that they had.


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Threads may enter and leave in any order. After the last, BLAS is as the first found it."""
    global _open_blocks
    with _lock:
        libraries = _controller().lib_controllers
        found = {library: count for library in libraries if (count := library.num_threads) != 1}
        _set_threads(dict.fromkeys(found, 1))
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            _to_restore.update(found)
            due = [one for one in _to_restore if not (_open_blocks and _is_process_wide(one))]
            _set_threads({library: _to_restore.pop(library) for library in due})


@cache
def _controller() -> Any:
    """Searching the loaded libraries takes a millisecond, so it is done once."""
    import numpy  # noqa: F401  # It loads the BLAS that matters.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _is_process_wide(library: Any) -> bool:
    """MKL and OpenMP builds keep a number for each thread, which only that thread can restore."""
    return bool(library.internal_api != "mkl" and library.threading_layer != "openmp")


def _set_threads(counts: dict[Any, int]) -> None:
    for library, count in counts.items():
        library.set_num_threads(count)
    if counts:
        # Once a thread has set a limit, threadpoolctl 3.8 ignores other threads until that one
        # leaves a `with` block. This block changes nothing else.
        with _controller().limit():
            pass
