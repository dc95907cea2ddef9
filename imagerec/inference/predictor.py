"""Streams files through a checkpoint, for every job that uses a trained model."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imagerec.api import PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.images.stream import Decoded, decode_files, in_batches
from imagerec.data.sources.walk import images_under
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

Function = Callable[[Array], Array]  # From decoded records to a row for each.


class Applied(NamedTuple):
    """A run of files. The arrays have an entry for each one that was readable and wanted."""

    paths: Sequence[str]
    faults: list[str | None]
    places: Array  # In the whole list of files.
    hashes: Array
    outputs: Array

    @property
    def unreadable(self) -> dict[str, str]:
        return {path: fault for path, fault in zip(self.paths, self.faults, strict=True) if fault}


def load(checkpoint: PathLike | Checkpoint) -> Checkpoint:
    """Read a checkpoint once, to pass it to many calls of `predict` or `evaluate`."""
    return checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint.read(Path(checkpoint))


def as_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)


def expand(paths: Iterable[PathLike]) -> list[str]:
    """Replace folders by their images. One that has none stays, to be reported in its turn."""
    return [
        file
        for path in (os.fspath(one) for one in paths)
        for file in (os.path.isdir(path) and list(images_under(path))) or [path]
    ]


def log_probabilities(checkpoint: Checkpoint) -> Function:
    classifier = checkpoint.classifier
    return lambda records: classifier.log_probabilities(classifier.logits(records["pixels"]))


def apply(
    function: Function,
    checkpoint: Checkpoint,
    paths: Sequence[str],
    threads: int | None,
    progress: Callable[[int, int], None],
    wanted: Callable[[Array, Array], Array] | None = None,
) -> Iterator[Applied]:
    """Yield results in order. Given places and hashes, `wanted` marks the images to compute."""
    size = checkpoint.model.batch_size(len(paths))

    def select(start: int, batch: Decoded) -> tuple[Array, Array]:
        places = start + np.flatnonzero([fault is None for fault in batch.faults])
        chosen = wanted(places, batch.records["hash"]) if wanted else slice(None)
        return places[chosen], batch.records[chosen]

    def run(selection: tuple[Array, Array]) -> Array:
        return function(selection[1]) if len(selection[0]) else np.empty((0, 1))

    decoded = in_batches(decode_files(paths, checkpoint.preprocessing, threads), size)
    batches = zip(range(0, len(paths), size), decoded, strict=True)
    # One batch needs no pool, whose start would be a tenth of the time for one image.
    with ThreadPool(threads) if len(paths) > size else nullcontext(ThreadPool(1)) as pool:
        while group := list(islice(batches, 4 * pool.size)):
            selections = [select(*item) for item in group]
            results = zip(group, selections, pool.map(run, selections), strict=True)
            for (start, batch), (places, records), outputs in results:
                files = paths[start : start + size]
                yield Applied(files, batch.faults, places, records["hash"].copy(), outputs)
            progress(start + len(files), len(paths))
