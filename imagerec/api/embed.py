"""`embed`: any model's features for each image."""

import csv
import io
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import ImagerecError
from imagerec.inference.predictor import apply, as_list, expand, load
from imagerec.outputs.class_folders import classes_of
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import FEATURES
from imagerec.report.text import csv_cell
from imagerec.runtime.backend import Array
from imagerec.runtime.files import replacing
from imagerec.runtime.monitor import Monitor


class Embedding(NamedTuple):
    paths: list[str]
    features: Array  # A float32 row for each path.
    unreadable: dict[str, str]  # Path to cause.


def embed(
    paths: PathLike | Iterable[PathLike],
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
    monitor, model, listed = monitor or Monitor(), load(checkpoint), as_list(paths)
    if out:
        output_path(out, FEATURES, "--out", overwrite, [*listed, checkpoint], classes_of(model))
    files = expand(listed)

    def features(records: Array) -> Array:
        return model.model.features(records["pixels"]).reshape(len(records), -1)

    runs = list(apply(features, model, files, threads, partial(monitor.progress, "Embedding")))
    unreadable = {path: fault for run in runs for path, fault in run.unreadable.items()}
    for path, fault in unreadable.items():
        monitor.unreadable(path, fault)
    if not (runs := [run for run in runs if len(run.places)]):
        raise ImagerecError("No image could be read.")
    readable = [files[place] for run in runs for place in run.places.tolist()]
    result = Embedding(readable, np.concatenate([run.outputs for run in runs]), unreadable)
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
