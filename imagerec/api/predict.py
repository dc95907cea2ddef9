"""`predict`: a label for each image."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import SettingsError
from imagerec.inference.predictor import apply, as_list, expand, load, log_probabilities
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor

if TYPE_CHECKING:
    from imagerec.outputs.sorting import Sorter

SORTING_CONFIDENCE = 0.7


class Guess(NamedTuple):
    label: str
    probability: float


class Prediction(NamedTuple):
    """The answer for one file. There is no label below `min_confidence`, or with an `error`."""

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
    min_confidence: float | None = None,
    sort_into: "PathLike | Sorter | None" = None,
    link: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each file, and for each image under each folder, in order.

    With `sort_into`, each image is copied or linked there by class as its prediction is yielded.
    A `Sorter` in place of a folder carries one run of sorting through many calls.
    """
    if top_k < 1:
        raise SettingsError(f"--top-k must be at least 1, not {top_k}.")
    if min_confidence is None:
        min_confidence = SORTING_CONFIDENCE if sort_into else 0.0
    if not 0 <= min_confidence <= 1:
        raise SettingsError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
    if link and not sort_into:
        raise SettingsError("--link goes with --sort-into DIR.")
    model = load(checkpoint)
    listed = as_list(paths)
    files = expand(listed)
    predictions = _predictions(model, files, top_k, min_confidence, threads, monitor or Monitor())
    if not sort_into:
        return predictions
    from imagerec.outputs.sorting import Sorter

    classes = model.classifier.classes
    sorter = sort_into if isinstance(sort_into, Sorter) else Sorter(sort_into, classes, link)
    sorter.refuse_within(listed)

    def filed(prediction: Prediction) -> Prediction:
        if not prediction.error:
            sorter.place(prediction.path, [] if prediction.label is None else [prediction.label])
        return prediction

    return map(filed, predictions)


def _predictions(
    model: Checkpoint,
    files: list[str],
    top_k: int,
    min_confidence: float,
    threads: int | None,
    monitor: Monitor,
) -> Iterator[Prediction]:
    names = model.classifier.classes
    progress = partial(monitor.progress, "Predicting")
    for batch in apply(log_probabilities(model), model, files, threads, progress):
        best, probabilities = _likeliest(batch.outputs, top_k)
        answers = zip(best.tolist(), probabilities.tolist(), strict=True)
        for path, fault in zip(batch.paths, batch.faults, strict=True):
            if fault:
                yield Prediction(path, error=fault)
                continue
            top = tuple(Guess(names[label], p) for label, p in zip(*next(answers), strict=True))
            label, probability = top[0]
            yield Prediction(
                path, label if probability >= min_confidence else None, probability, top
            )


def _likeliest(log_probabilities: Array, count: int) -> tuple[Array, Array]:
    """Pick the classes one by one: sorting a thousand takes longer than the network does."""
    left, rows = log_probabilities.copy(), np.arange(len(log_probabilities))
    best = np.empty((len(left), min(count, left.shape[1])), np.intp)
    for place in best.T:
        place[:] = left.argmax(axis=1)
        left[rows, place] = -np.inf
    return best, np.exp(np.take_along_axis(log_probabilities, best, axis=1))
