"""`predict`: a label for each image."""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.api.inference import classify, load
from imagerec.api.monitor import Monitor
from imagerec.checkpoint import Checkpoint
from imagerec.data.walk import images_under
from imagerec.errors import ImagerecError, SettingsError


class Guess(NamedTuple):
    label: str
    probability: float


class Prediction(NamedTuple):
    """The answer for one file. If it is unreadable, `error` says why and there is no label."""

    path: str
    label: str | None = None
    probability: float = 0.0
    top: tuple[Guess, ...] = ()
    error: str | None = None


def predict(
    paths: PathLike | Iterable[PathLike],
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    top_k: int = 1,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each file, and for each image under each folder, in order."""
    if top_k < 1:
        raise SettingsError(f"--top-k must be at least 1, not {top_k}.")
    model = load(checkpoint)
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = [file for path in listed for file in _expand(os.fspath(path))]
    return _predictions(model, files, top_k, threads, monitor or Monitor())


def _expand(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]
    if files := list(images_under(path)):
        return files
    raise ImagerecError(f"{path} holds no images.")


def _predictions(
    model: Checkpoint, files: list[str], top_k: int, threads: int | None, monitor: Monitor
) -> Iterator[Prediction]:
    names = model.classifier.classes
    for batch in classify(model, files, threads, partial(monitor.progress, "Predicting")):
        best = np.argsort(-batch.log_probabilities, axis=1, kind="stable")[:, :top_k]
        probabilities = np.exp(np.take_along_axis(batch.log_probabilities, best, axis=1))
        answers = zip(best.tolist(), probabilities.tolist(), strict=True)
        for path, fault in zip(batch.paths, batch.faults, strict=True):
            if fault:
                yield Prediction(path, error=fault)
                continue
            top = tuple(Guess(names[label], p) for label, p in zip(*next(answers), strict=True))
            yield Prediction(path, *top[0], top)
