"""The ranks and threads that do a training job, and the monitor that speaks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from imagerec.runtime.monitor import Monitor
from imagerec.runtime.mpi import Ranks
from imagerec.runtime.threads import ThreadPool

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class _Silent(Monitor):
    def note(self, message: str) -> None:
        pass

    def epoch(self, record: dict[str, float]) -> None:
        pass


@contextmanager
def assembled(
    comm: "Intracomm | Ranks | None", threads: int | None, monitor: Monitor | None
) -> Iterator[tuple[ThreadPool, Monitor]]:
    """An exception inside the block, on any rank, is raised on all of them."""
    ranks = comm if isinstance(comm, Ranks) else Ranks(comm)
    with ranks, ThreadPool(threads, ranks) as team:
        yield team, (monitor or Monitor()) if ranks.is_first else _Silent()
