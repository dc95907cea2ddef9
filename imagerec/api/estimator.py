"""`ImageClassifier`: training and prediction in memory, in the manner of scikit-learn."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.cache import Cache
from imagerec.data.images.inputs import as_images
from imagerec.data.sources.arrays import ArrayListing
from imagerec.data.sources.walk import class_name
from imagerec.errors import ImagerecError
from imagerec.inference.predictor import Images, Predictor
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import job_context
from imagerec.settings.declarations import LAYOUT_SETTINGS
from imagerec.settings.presets import read_settings
from imagerec.training.fit import fit
from imagerec.training.grouping import group_examples
from imagerec.training.inventory import Inventory
from imagerec.training.load import judge_unreadable
from imagerec.training.prepare import plan_and_load
from imagerec.training.score import score
from imagerec.training.split import split_examples


class ImageClassifier:
    """A classifier of arrays, PIL images or paths, which writes nothing until `save`.

    The keywords are the settings of `imagerec.train`, and its `config`, `threads` and `monitor`.
    It follows scikit-learn's conventions for estimators, but does not need scikit-learn.
    """

    classes_: Array  # The distinct labels, sorted. They name the columns of `predict_proba`.
    checkpoint_: Checkpoint  # Every function of imagerec takes it in place of a path.

    def __init__(self, **settings: Any) -> None:
        self._settings = settings

    def fit(self, images: Images, labels: Iterable[Any]) -> Self:
        options = dict(self._settings)
        threads, monitor = options.pop("threads", None), options.pop("monitor", None)
        settings = read_settings(options.pop("config", None) or (), options)
        settings.refuse_unused(LAYOUT_SETTINGS, "fit takes one label for each image")
        images = as_images(images, many=True)
        classes, numbers = np.unique(_one_each(labels, len(images)), return_inverse=True)
        names = _class_names(classes)
        inventory = Inventory(ArrayListing.of(images, [names[n] for n in numbers.tolist()]))
        with job_context(threads, monitor) as job:
            plan, examples = plan_and_load(settings, inventory, Cache(None), job)
            judge_unreadable(plan, examples, False, job)
            examples = split_examples(plan, group_examples(plan, inventory, examples, job), job)
            self.checkpoint_ = score(plan, examples, fit(plan, examples, job), job).checkpoint
        self.classes_ = classes
        return self

    def predict(self, images: Images) -> Array:
        logits = self._logits(images)
        labels: Array = self.classes_[logits[:, self._columns()].argmax(axis=1)]
        return labels

    def predict_proba(self, images: Images) -> Array:
        logits = self._logits(images)
        return self.checkpoint_.classifier.head.probabilities(logits)[:, self._columns()]

    def score(self, images: Images, labels: Iterable[Any]) -> float:
        """Return the accuracy. Unlike `imagerec.evaluate`, this also scores training images."""
        predicted = self.predict(images)
        return float((predicted == _one_each(labels, len(predicted))).mean())

    def save(self, path: PathLike = DEFAULT_CHECKPOINT, *, overwrite: bool = False) -> None:
        """Write the checkpoint, as `imagerec train --out` would."""
        checkpoint, files = self._fitted(), RunFiles(path, overwrite=overwrite)
        with files.claimed():
            files.publish(checkpoint)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(self._settings)

    def set_params(self, **settings: Any) -> Self:
        self._settings = self._settings | settings
        return self

    def __repr__(self) -> str:
        keywords = (f"{name}={value!r}" for name, value in self._settings.items())
        return f"{type(self).__name__}({', '.join(keywords)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(three_d_array=True, string=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=inputs)

    def _fitted(self) -> Checkpoint:
        if not hasattr(self, "checkpoint_"):
            raise ImagerecError("This ImageClassifier is not trained yet. Call fit first.")
        return self.checkpoint_

    def _columns(self) -> list[int]:
        """Return the logit of each of `classes_`, since a checkpoint sorts its classes as text."""
        places = {name: n for n, name in enumerate(self.checkpoint_.classifier.classes)}
        return [places[name] for name in _class_names(self.classes_)]

    def _logits(self, images: Images) -> Array:
        checkpoint, options = self._fitted(), self._settings
        predictor = Predictor(checkpoint, options.get("threads"), options.get("monitor"))
        if not len(inputs := as_images(images, checkpoint.preprocessing)):
            return np.empty((0, len(self.classes_)))
        return predictor.map_all(predictor.logits, inputs, "Predicting")


def _one_each(labels: Iterable[Any], images: int) -> Array:
    array = np.asarray(labels if hasattr(labels, "__array__") else list(labels))
    if array.shape not in ((images,), (images, 1)) or not images:
        raise ImagerecError(
            f"There are {images:,} images, but the labels have the shape {array.shape}."
            " Pass one label for each image."
        )
    return array.ravel()


def _class_names(classes: Array) -> list[str]:
    names = [class_name(str(label)) for label in classes.tolist()]
    if "" in names or (classes != classes).any():
        raise ImagerecError("Some labels are empty or NaN. Leave those images out.")
    return names
