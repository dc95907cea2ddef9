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


class _Fields(NamedTuple):
    path: str  # For an image in memory, its place, as in "<image 0>".
    label: str | None = None  # Tags are joined by semicolons.
    probability: float = 0.0
    top: tuple[Guess, ...] = ()
    error: str | None = None


class Prediction(_Fields):
    """The answer for one image. There is no label if it is withheld, or with an `error`.

    It unpacks into the five fields above. Like `os.stat_result`, it has more by name alone.
    """

    labels: tuple[str, ...] = ()  # The tags, or else the one label.
    probabilities: dict[str, float] | None = None  # Of each tag.
    unfamiliar: bool | None = None  # None if the model has no summary of its training images.
    guess: str | None = None  # The label that was withheld.


def predict(
    paths: Images,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    top_k: int = 1,
    min_confidence: float | None = None,
    threshold: Thresholds | None = None,
    sort_into: PathLike | Sorter | None = None,
    link: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Iterator[Prediction]:
    """Yield a prediction for each image, in order. A folder stands for the images under it.

    A `min_confidence` above 0 withholds the labels of unsure and of unfamiliar images.
    `threshold` maps a class to the probability from which it is given.
    With `sort_into`, each image is copied or linked there by class as its prediction is yielded.
    A `Sorter` in place of a folder carries one run of sorting through many calls.
    """
    if top_k < 1:
        raise SettingsError(f"--top-k must be at least 1, not {top_k}.")
    checkpoint = load(checkpoint)
    classes = checkpoint.classifier.classes
    head = checkpoint.classifier.head.with_thresholds(read_thresholds(threshold, classes))
    if min_confidence is None and sort_into:
        min_confidence = 0.0 if head.thresholds else SORTING_CONFIDENCE
    elif not min_confidence:
        min_confidence = None
    elif not 0 < min_confidence <= 1:
        raise SettingsError(f"--min-confidence must be from 0 to 1, not {min_confidence}.")
    if link and not sort_into:
        raise SettingsError("--link goes with --sort-into DIR.")
    given = as_images(paths, checkpoint.preprocessing)
    predictor = Predictor(checkpoint, threads, monitor)
    predictions = _predictions(predictor, head, with_folders_listed(given), top_k, min_confidence)
    if not sort_into:
        return predictions
    from imagerec.outputs.sorting import Sorter

    if len(listed := paths_in(given)) < len(given):
        raise SettingsError("--sort-into copies files, and some of the images are in memory.")
    sorter = sort_into if isinstance(sort_into, Sorter) else Sorter(sort_into, classes, link)
    sorter.refuse_within(listed)
    sorter.refuse_training_folder(predictor.has_learned_from)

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
    min_confidence: float | None,
) -> Iterator[Prediction]:
    """With `min_confidence`, unsure and unfamiliar images get no label."""

    def answer(records: Array, _: Array) -> list[tuple[Answer, bool | None]]:
        logits, unfamiliar = predictor.outputs(records)
        flags = [None] * len(logits) if unfamiliar is None else unfamiliar.tolist()
        return list(zip(head.answers(logits, top_k), flags, strict=True))

    def prediction(name: str, answer: Answer, unfamiliar: bool | None) -> Prediction:
        if min_confidence is not None and (unfamiliar or answer.probability < min_confidence):
            result = Prediction(name, None, answer.probability, answer.top)
            result.guess = answer.label
        else:
            result = Prediction(name, answer.label, answer.probability, answer.top)
            result.labels = answer.labels
        result.probabilities, result.unfamiliar = answer.probabilities, unfamiliar
        return result

    for batch in predictor.map(answer, images, "Predicting"):
        results = iter(batch.result or ())
        for name, fault in zip(batch.names, batch.faults, strict=True):
            yield Prediction(name, error=fault) if fault else prediction(name, *next(results))
