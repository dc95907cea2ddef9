"""`embed`: any model's features for each image."""

import csv
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.images.inputs import as_images
from imagerec.errors import ImagerecError
from imagerec.inference.predictor import Images, Predictor, paths_in, with_folders_listed
from imagerec.outputs.class_folders import classes_of
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import FEATURES
from imagerec.report.text import csv_cell
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike, replacing
from imagerec.runtime.monitor import Monitor


class Embedding(NamedTuple):
    paths: list[str]
    features: Array  # A float32 row for each path.
    unreadable: dict[str, str]  # Path to cause.


def embed(
    paths: Images,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Embedding:
    """Return the input of a classifier's last layer, or a generative model's code.

    `out` is an .npz file for the arrays `paths` and `features`, or a .csv file.
    """
    predictor = Predictor(model := load(checkpoint), threads, monitor)
    given = as_images(paths, model.preprocessing)
    if out:
        inputs = [*paths_in(given), checkpoint]
        output_path(out, FEATURES, "--out", overwrite, inputs, classes_of(model))

    def features(records: Array, _: Array) -> Array:
        return predictor.features(records).reshape(len(records), -1)

    batches = list(predictor.map(features, with_folders_listed(given), "Embedding"))
    unreadable = {name: cause for batch in batches for name, cause in batch.unreadable.items()}
    for name, cause in unreadable.items():
        predictor.monitor.unreadable(name, cause)
    if not (rows := [batch.result for batch in batches if batch.result is not None]):
        raise ImagerecError("No image could be read.")
    readable = [name for batch in batches for name in batch.names if name not in unreadable]
    result = Embedding(readable, np.concatenate(rows), unreadable)
    if out:
        _write(Path(out), result)
    return result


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
