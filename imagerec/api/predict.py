"""`predict`: a label for each image."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.images.inputs import ImageInput, as_images
from imagerec.errors import SettingsError
from imagerec.inference.by_class import Thresholds, read_thresholds
from imagerec.inference.predictor import Images, Predictor, paths_in, with_folders_listed
from imagerec.models.heads.head import Answer, Guess, Head
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike
from imagerec.runtime.monitor import Monitor

if TYPE_CHECKING:
    from imagerec.outputs.sorting import Sorter

SORTING_CONFIDENCE = 0.7  # Unless thresholds decide the labels.


class Prediction(NamedTuple):
    """The answer for one image. There is no label below `min_confidence`, or with an `error`."""

    path: str  # For an image in memory, its place, as in "<image 0>".
    label: str | None = None  # Tags are joined by semicolons.
    probability: float = 0.0
    top: tuple[Guess, ...] = ()
    error: str | None = None
    labels: tuple[str, ...] = ()  # The tags, or else the one label.
    probabilities: dict[str, float] | None = None  # Of each tag.


def predict(
    paths: Images,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    top_k: int = 1,
    min_confidence: float | None = None,
    threshold: Thresholds | None = None,
    sort_into: "PathLike | Sorter | None" = None,
    link: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each image, in order. A folder stands for the images under it.

    `threshold` maps a class to the probability from which it is given.
    With `sort_into`, each image is copied or linked there by class as its prediction is yielded.
    A `Sorter` in place of a folder carries one run of sorting through many calls.
    """
    if top_k < 1:
        raise SettingsError(f"--top-k must be at least 1, not {top_k}.")
    model = load(checkpoint)
    classes = model.classifier.classes
    head = model.classifier.head.with_thresholds(read_thresholds(threshold, classes))
    if min_confidence is None:
        min_confidence = SORTING_CONFIDENCE if sort_into and not head.thresholds else 0.0
    if not 0 <= min_confidence <= 1:
        raise SettingsError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
    if link and not sort_into:
        raise SettingsError("--link goes with --sort-into DIR.")
    given, predictor = as_images(paths, model.preprocessing), Predictor(model, threads, monitor)
    predictions = _predictions(predictor, head, with_folders_listed(given), top_k, min_confidence)
    if not sort_into:
        return predictions
    from imagerec.outputs.sorting import Sorter

    if len(listed := paths_in(given)) < len(given):
        raise SettingsError("--sort-into copies files, and some of the images are in memory.")
    sorter = sort_into if isinstance(sort_into, Sorter) else Sorter(sort_into, classes, link)
    sorter.refuse_within(listed)

    def filed(prediction: Prediction) -> Prediction:
        if not prediction.error:
            sorter.place(prediction.path, prediction.labels)
        return prediction

    return map(filed, predictions)


def _predictions(
    predictor: Predictor,
    head: Head,
    images: Sequence[ImageInput],
    top_k: int,
    min_confidence: float,
) -> Iterator[Prediction]:
    def answer(records: Array, _: Array) -> list[Answer]:
        return head.answers(predictor.logits(records), top_k, min_confidence)

    for batch in predictor.map(answer, images, "Predicting"):
        answers = iter(batch.result or ())
        for name, fault in zip(batch.names, batch.faults, strict=True):
            if fault:
                yield Prediction(name, error=fault)
            else:
                label, probability, top, labels, probabilities = next(answers)
                yield Prediction(name, label, probability, top, None, labels, probabilities)
