"""`embed`: any model's features for each image."""

import csv
import io
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.cache import Cache
from imagerec.data.images.inputs import ImageInput, as_images
from imagerec.data.sources.arrays import ArrayListing
from imagerec.errors import ImagerecError, SettingsError
from imagerec.inference.predictor import Images, Predictor, paths_in, with_folders_listed
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.class_folders import classes_of
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import FEATURES
from imagerec.report.text import csv_cell
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike, replacing
from imagerec.runtime.job import JobContext, job_context
from imagerec.runtime.monitor import Monitor

if TYPE_CHECKING:
    from imagerec.settings.values import Settings


class Embedding(NamedTuple):
    paths: list[str]
    features: Array  # A float32 row for each path.
    unreadable: dict[str, str]  # Path to cause.


def embed(
    paths: Images,
    checkpoint: PathLike | Checkpoint | None = None,
    *,
    model: str | None = None,
    weights: PathLike | None = None,
    size: int | str | tuple[int, int] | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
) -> Embedding:
    """Return the input of a classifier's last layer, or a generative model's code.

    `checkpoint` is `model.npz` by default. In its place, `model` names a pretrained backbone,
    whose features go through the cache. `out` is an .npz file for the arrays `paths` and
    `features`, or a .csv file.
    """
    monitor = monitor or Monitor()
    if model and checkpoint:
        raise SettingsError("Give only one of --model and --checkpoint.")
    if not model and (weights or size or cache_dir or cache_limit):
        raise SettingsError("--weights, --size, --cache-dir and --cache-limit go with --model.")
    trained = None if model else load(checkpoint := checkpoint or DEFAULT_CHECKPOINT)
    given = as_images(paths, trained.preprocessing if trained else None)
    if out:
        inputs, classes = [*paths_in(given), checkpoint], classes_of(trained) if trained else []
        output_path(out, FEATURES, "--out", overwrite, [*inputs, weights], classes)

    if trained:
        result = _from_checkpoint(with_folders_listed(given), Predictor(trained, threads, monitor))
    else:
        from imagerec.training.embedding import read_choice

        settings = read_choice(str(model), weights, size)
        folder = next(filter(os.path.isdir, paths_in(given)), os.devnull)
        store = open_cache(folder, cache, cache_dir, cache_limit, monitor)
        with store, job_context(threads, monitor) as job:
            result = _from_backbone(with_folders_listed(given), settings, store, job)
    if out:
        _write(Path(out), result)
    return result


def _from_checkpoint(images: Sequence[ImageInput], predictor: Predictor) -> Embedding:
    def features(records: Array, _: Array) -> Array:
        return predictor.features(records).reshape(len(records), -1)

    batches = list(predictor.map(features, images, "Embedding"))
    unreadable = {name: cause for batch in batches for name, cause in batch.unreadable.items()}
    for name, cause in unreadable.items():
        predictor.monitor.unreadable(name, cause)
    if not (rows := [batch.result for batch in batches if batch.result is not None]):
        raise ImagerecError("No image could be read.")
    readable = [name for batch in batches for name in batch.names if name not in unreadable]
    return Embedding(readable, np.concatenate(rows), unreadable)


def _from_backbone(
    images: Sequence[ImageInput], settings: Settings, cache: Cache, job: JobContext
) -> Embedding:
    from imagerec.training.embedding import PIXELS, bare_features

    listing = ArrayListing.of(images, [""] * len(images))
    found = bare_features(listing, settings, cache, job)
    if found.model == PIXELS:
        job.monitor.inform("The features are principal components of just these images' pixels.")
    place_of = {path: place for place, path in enumerate(found.images.paths)}
    readable = [path for path in listing.paths if path in place_of]
    features = found.whole(np.array([place_of[path] for path in readable]), job.pool)
    return Embedding(readable, features, found.unreadable)


def _write(out: Path, result: Embedding) -> None:
    with replacing(out) as file:
        if out.suffix.lower() == ".npz":
            np.savez(file, paths=np.array(result.paths), features=result.features)
            return
        text = io.TextIOWrapper(file, "utf-8", newline="")
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(["path", *(f"f{n}" for n in range(result.features.shape[1]))])
        for path, row in zip(result.paths, result.features, strict=True):
            writer.writerow([csv_cell(path), *(f"{value:.6g}" for value in row.tolist())])
        text.detach()
