"""What `test_mpi.py` runs on each rank: `on_ranks.py FUNCTION [JSON argument ...]`."""

import json
import os
import signal
import sys
from pathlib import Path

import tiny_backbones
from mpi4py.MPI import COMM_WORLD

import imagerec
from imagerec.cli.main import main
from imagerec.data.dataset import Dataset
from imagerec.data.images import stream
from imagerec.models.catalogue import FAMILIES
from imagerec.runtime.job import job_context
from imagerec.training import resume
from imagerec.training.loop import Trainer

RANK = COMM_WORLD.rank


def before(owner, name, action):
    original = getattr(owner, name)
    setattr(owner, name, lambda *given: (action(*given), original(*given))[1])


def report(value):
    Path(f"rank-{RANK}.json").write_text(json.dumps(value))


def compare(cases):
    """Run each case on three ranks, then on two beside one."""
    FAMILIES.update(tiny_backbones.FAMILIES)
    for comm in (COMM_WORLD, COMM_WORLD.Split(RANK // 2)):
        for name, options in cases.items():
            job = imagerec.pretrain if "method" in options else imagerec.train
            job("data", f"{name}-{comm.size}.npz", comm=comm, **options)


def shares():
    decoded, held = [], []
    before(stream, "read_stored", lambda path, _: decoded.append(path))
    before(Dataset, "pixels", lambda images, _: held.append(len(images.records)))
    options = {"pca": 0, "epochs": 1, "batch_size": 300, "shard_size": 50, "threads": 1}
    imagerec.train("data", comm=COMM_WORLD, cache=False, **options)
    with job_context(None, None, COMM_WORLD) as job:
        held.remove(max(held))  # Every rank gets the sample to which the stem is fitted.
        report({"decoded": decoded, "held": held, "threads": job.pool.size})


def fail_at(step, how, *arguments):
    """Run the command, with a fault on the last rank."""

    def strike(trainer):
        if trainer.attempt.step == step and COMM_WORLD.size - 1 == RANK:
            if how == "raise":
                raise MemoryError
            os.kill(os.getpid(), getattr(signal, how))

    resume.SAVE_EVERY_SECONDS = 0
    before(Trainer, "_step", strike)
    sys.argv[1:] = arguments
    main()


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(json.loads, sys.argv[2:]))
