"""What a training job runs on. It hides from the steps of training whether there is MPI."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from imagerec.runtime.machine import available_memory, keep_freed_memory
from imagerec.runtime.monitor import Monitor, SilentMonitor
from imagerec.runtime.mpi import Ranks
from imagerec.runtime.threads import ThreadPool

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm as Communicator
else:
    Communicator = object

__all__ = ["Communicator", "JobContext", "job_context"]


@dataclass
class JobContext:
    """Every process of a job has one, and they all call its methods in the same order."""

    pool: ThreadPool
    monitor: Monitor
    started: float = field(default_factory=lambda: time.monotonic())

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.started

    @property
    def processes(self) -> int:
        return self.pool.ranks.count

    @property
    def is_first(self) -> bool:
        """Is this the process in which `once` runs functions?"""
        return self.pool.ranks.is_first

    def available_memory(self) -> int:
        """Return the bytes that each process can expect to allocate."""
        return available_memory() // self.pool.ranks.neighbours.on_host

    def once[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` in one process, always the same, and give its result to all."""
        return self.pool.ranks.from_first(function)

    def anywhere(self, *conditions: bool) -> list[bool]:
        """Say of each condition whether it holds in any process."""
        return list(map(any, zip(*self.pool.ranks.gather(conditions), strict=True)))

    def require_same(self, facts: Callable[[], object], what: str) -> None:
        self.pool.ranks.require_same(facts, what)


@contextmanager
def job_context(
    threads: int | None, monitor: Monitor | None, comm: Communicator | Ranks | None = None
) -> Iterator[JobContext]:
    """An exception inside the block, on any rank, is raised on all. Only the first rank reports."""
    keep_freed_memory()
    ranks = comm if isinstance(comm, Ranks) else Ranks(comm)
    with ranks, ThreadPool(threads, ranks) as pool:
        yield JobContext(pool, (monitor or Monitor()) if ranks.is_first else SilentMonitor())
