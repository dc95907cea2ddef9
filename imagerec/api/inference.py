"""Streams files through a checkpoint, for every job that uses a trained model."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imagerec.api import PathLike
from imagerec.backend import Array
from imagerec.checkpoint import Checkpoint
from imagerec.data.stream import Decoded, decode_files, in_batches
from imagerec.machine import Team


class Classified(NamedTuple):
    """A run of files. The arrays have an entry for each file whose fault is None."""

    paths: Sequence[str]
    faults: list[str | None]
    places: Array  # In the whole list of files.
    hashes: Array
    log_probabilities: Array


def load(checkpoint: PathLike | Checkpoint) -> Checkpoint:
    """Read a checkpoint once, to pass it to many calls of `predict` or `evaluate`."""
    return checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint.read(Path(checkpoint))


def classify(
    checkpoint: Checkpoint,
    paths: Sequence[str],
    threads: int | None,
    progress: Callable[[int, int], None],
    skip: Callable[[Array], Array] | None = None,
) -> Iterator[Classified]:
    """Yield results in order. Images whose hashes `skip` marks get zeros, and cost nothing more."""
    classifier = checkpoint.classifier

    def run(batch: Decoded) -> Array:
        wanted = ~skip(batch.records["hash"]) if skip else np.ones(len(batch.records), bool)
        result = np.zeros((len(wanted), len(classifier.classes)))
        if wanted.any():
            logits = classifier.logits(batch.records["pixels"][wanted])
            result[wanted] = classifier.log_probabilities(logits)
        return result

    decoded = decode_files(paths, checkpoint.preprocessing, threads)
    batches, done = in_batches(decoded, classifier.batch_size), 0
    # One batch needs no team, whose start would be a tenth of the time for one image.
    with Team(threads) if len(paths) > classifier.batch_size else nullcontext(Team(1)) as team:
        while group := list(islice(batches, 4 * team.size)):
            for batch, result in zip(group, team.map(run, group), strict=True):
                places = done + np.flatnonzero([fault is None for fault in batch.faults])
                run_paths, hashes = paths[done : done + len(batch.faults)], batch.records["hash"]
                done += len(run_paths)
                yield Classified(run_paths, batch.faults, places, hashes.copy(), result)
            progress(done, len(paths))
