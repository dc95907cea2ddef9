"""The MPI processes that run one job together, and that fail together.

Every exchange starts with a `gather`. A rank that fails answers the others' next `gather` with its
failure, so all of them raise it, and none is left waiting.
"""

import os
from collections.abc import Callable, Sequence
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple, Self, cast

from imagerec.errors import ImagerecError

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

    from imagerec.runtime.backend import Array


class _Failure(NamedTuple):
    kind: type[BaseException]
    message: str
    host: str


class Neighbours(NamedTuple):
    """Counts of ranks, this one included."""

    on_host: int
    on_cores: int  # Those that may run on any of this rank's cores.


class Ranks:
    """All ranks must make the same calls in the same order. Without `comm` there is one rank."""

    def __init__(self, comm: Intracomm | None = None) -> None:
        self.number, self.count = (0, 1) if comm is None else (comm.rank, comm.size)
        self._comm = cast("Intracomm", comm)
        self._is_midway = self._has_ended = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        if self.count == 1 or self._has_ended:  # Of nested blocks, the first to end counts.
            return
        self._has_ended = True
        if self._is_midway:  # The others may be inside an exchange, where no message reaches them.
            from mpi4py.run import set_abort_status

            set_abort_status(error if isinstance(error, KeyboardInterrupt) else 1)
            return
        own = error and _failure(error)
        answers = self._comm.allgather(own)
        messages = {one.message if isinstance(one, _Failure) else None for one in answers}
        if not own or messages != {own.message}:  # An error that all ranks met goes on as it is.
            self._raise_failure(answers)

    @property
    def is_first(self) -> bool:
        return self.number == 0

    def gather[Value](self, value: Value) -> list[Value]:
        """Return each rank's value."""
        if self.count == 1:
            return [value]
        self._is_midway = True
        answers = self._comm.allgather(value)
        self._raise_failure(answers)
        self._is_midway = False
        return answers

    def from_first[Value](self, function: Callable[[], Value]) -> Value:
        """Call `function` on the first rank alone, and return its result on all."""
        return cast(Value, self.gather(function() if self.is_first else None)[0])

    def deal[Value](self, parts: Sequence[Value]) -> list[Value]:
        """Give each rank its entry of `parts`, and return what each gave to this one."""
        self.gather(None)
        self._is_midway = True
        received = self._comm.alltoall(parts)
        self._is_midway = False
        return received

    def add_up(self, array: Array) -> None:
        """Replace the array by its sum over the ranks."""
        from mpi4py.MPI import IN_PLACE

        self.gather(None)
        self._is_midway = True
        self._comm.Allreduce(IN_PLACE, array)
        self._is_midway = False

    def require_same(self, facts: Callable[[], object], what: str) -> None:
        answers = self.gather(facts()) if self.count > 1 else []
        if others := [number for number, answer in enumerate(answers) if answer != answers[0]]:
            raise ImagerecError(
                f"Ranks 0 and {others[0]} have different {what}. Give all ranks the same, or pass"
                " --no-mpi for separate runs."
            )

    @cached_property
    def neighbours(self) -> Neighbours:
        if self.count == 1:
            return Neighbours(1, 1)
        here, mine = _host(), os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        local = [cores for host, cores in self.gather((here, mine)) if host == here]
        return Neighbours(len(local), sum(bool(cores & mine) for cores in local))

    def _raise_failure(self, answers: Sequence[object]) -> None:
        for number, answer in enumerate(answers):
            if isinstance(answer, _Failure):
                self._has_ended = True
                where = f"Rank {number} on {answer.host} failed: " if number else ""
                raise answer.kind(*(where + answer.message).split("\n"))


ALONE = Ranks()


def _failure(error: BaseException) -> _Failure:
    """Describe an exception in plain data, since not every exception can be pickled."""
    import traceback

    if isinstance(error, ImagerecError | KeyboardInterrupt):
        return _Failure(type(error), str(error), _host())
    if isinstance(error, MemoryError | OSError):
        return _Failure(ImagerecError, str(error) or "out of memory", _host())
    return _Failure(ImagerecError, "".join(traceback.format_exception(error)), _host())


def _host() -> str:
    from mpi4py.MPI import Get_processor_name

    return Get_processor_name()
