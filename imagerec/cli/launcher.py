"""Joins the other ranks when an MPI launcher started the command."""

import faulthandler
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from imagerec.errors import ImagerecError
from imagerec.runtime import extras
from imagerec.runtime.mpi import Ranks

JOINING_SECONDS = 120
# Of MPICH, Intel MPI and MS-MPI; Open MPI; MVAPICH; and srun. Slurm's comes last, because mpiexec
# may use srun to start one helper on each node.
_RANK_COUNTS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_OTHER_SIGNS = ("PMIX_RANK", "PMI_RANK", "PMI_ID")  # Of launchers that give no count.
_NOT_FROM_SRUN = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE")


def _join(context: click.Context, _: click.Parameter, stays_alone: bool) -> Ranks | None:
    """Return the launcher's ranks, and silence all but the first."""
    count = next(filter(None, map(os.environ.get, _RANK_COUNTS)), None)
    if stays_alone or count == "1" or not (count or os.environ.keys() & _OTHER_SIGNS):
        return None
    if context.resilient_parsing or _typed_in_srun_shell():  # The first is a shell completing.
        return None
    extras.require("mpi", "Running under an MPI launcher")
    try:
        with _stoppable():
            from mpi4py.MPI import COMM_WORLD
    except (ImportError, RuntimeError) as error:
        raise ImagerecError(
            f"mpi4py cannot start ({str(error).splitlines()[0]}). Load the MPI library of your"
            " launcher, or install one: pip install mpich"
        ) from None
    if count and COMM_WORLD.size == 1:
        raise ImagerecError(
            f"The launcher started {count} ranks, but they cannot find each other. Use the mpiexec"
            " of the MPI library that mpi4py loads, or srun with --mpi=pmi2 or --mpi=pmix."
            " For separate runs, pass --no-mpi."
        )
    if COMM_WORLD.rank:
        sys.stdout = sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115
    ranks: Ranks = context.obj.enter_context(Ranks(COMM_WORLD))
    return ranks


def _typed_in_srun_shell() -> bool:
    """A command typed in `srun -n 4 --pty bash` inherits the signs of four ranks, but is alone.

    The shell gives such a command its terminal and a process group of its own. True ranks have no
    terminal, or are in the group of srun's task, or bear a sign that srun does not set.
    """
    if "SLURM_PTY_PORT" not in os.environ or os.environ.keys() & _NOT_FROM_SRUN:
        return False
    import psutil

    is_task = os.environ.get("SLURM_TASK_PID") == str(os.getpgrp())
    return not is_task and psutil.Process().terminal() is not None


@contextmanager
def _stoppable() -> Iterator[None]:
    """MPI waits in C for every rank, even a dead one, and Python's signal handlers cannot run."""
    numbers = signal.SIGINT, signal.SIGTERM
    handlers = [signal.signal(number, signal.SIG_DFL) for number in numbers]
    faulthandler.dump_traceback_later(JOINING_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
        for number, handler in zip(numbers, handlers, strict=True):
            signal.signal(number, handler)


option = click.option(
    "--no-mpi",
    "comm",
    is_flag=True,
    is_eager=True,  # So that only one rank complains of the other options.
    callback=_join,
    help="Run alone, even under mpiexec or srun.",
)
