"""The one way from images to a model's outputs, for every command and for the Python API."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.hashes import is_in
from imagerec.data.images.inputs import ImageInput, name_of
from imagerec.data.images.stream import Decoded
from imagerec.data.sources.walk import images_under
from imagerec.errors import ImagerecError
from imagerec.inference.batches import map_decoded
from imagerec.models.classifier import Outputs
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor

if TYPE_CHECKING:
    from imagerec.data.cache import Cache

Images = ImageInput | Iterable[ImageInput]


class Batch[Result](NamedTuple):
    """Some consecutive images, and what a function gave for those that could be read."""

    names: list[str]
    faults: list[str | None]  # For each image, why it cannot be read.
    result: Result | None  # None if none of them can.

    @property
    def unreadable(self) -> dict[str, str]:
        return {name: fault for name, fault in zip(self.names, self.faults, strict=True) if fault}


class Predictor:
    """Runs one checkpoint. It keeps no state between calls, so threads can share it."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        threads: int | None = None,
        monitor: Monitor | None = None,
        cache: Cache | None = None,
        out_of_fold: bool = False,
    ) -> None:
        """A pretrained backbone's features are kept in the `cache`, if there is one.

        With `out_of_fold`, a training image gets the logits that the checkpoint has stored for it.
        """
        self.checkpoint, self.threads, self.monitor = checkpoint, threads, monitor or Monitor()
        self.out_of_fold_hashes = checkpoint.out_of_fold_hashes[: None if out_of_fold else 0]
        self._extractor = None
        if cache and checkpoint.classifier.has_frozen_backbone:
            from imagerec.inference.features import FeatureExtractor

            self._extractor = FeatureExtractor(
                checkpoint.classifier, checkpoint.preprocessing, cache
            )

    def features(self, records: Array) -> Array:
        """Return the input of a classifier's last layer, or a generative model's code."""
        return self.checkpoint.model.features(records["pixels"])

    def outputs(self, records: Array, finds_unfamiliar: bool = True) -> Outputs:
        stored = list(self._extractor(records).swapaxes(0, 1)) if self._extractor else None
        outputs = self.checkpoint.classifier.outputs(records["pixels"], stored, finds_unfamiliar)
        if len(known := self.out_of_fold_hashes):
            is_known = is_in(records["hash"], known)
            places = known.searchsorted(records["hash"][is_known])
            outputs.logits[is_known] = self.checkpoint.out_of_fold_logits[places]
        return outputs

    def logits(self, records: Array) -> Array:
        return self.outputs(records, finds_unfamiliar=False).logits

    def has_learned_from(self, images: Sequence[ImageInput]) -> bool:
        """Are most of these images the very ones that the model was trained or validated on?"""
        known = np.union1d(self.checkpoint.train_hashes, self.checkpoint.val_hashes)
        batches = self.map(lambda records, _: is_in(records["hash"], known).sum(), images, "")
        return sum(batch.result or 0 for batch in batches) > len(images) / 2

    def map[Result](
        self, function: Callable[[Array, Array], Result], images: Sequence[ImageInput], task: str
    ) -> Iterator[Batch[Result]]:
        """Call `function` with each batch's decoded records and their places, in any thread."""

        def run(start: int, decoded: Decoded) -> Batch[Result]:
            records, faults = decoded
            places = range(start, start + len(faults))
            readable = [place for place, fault in zip(places, faults, strict=True) if not fault]
            result = function(records, np.array(readable)) if readable else None
            return Batch([name_of(images[place], place) for place in places], faults, result)

        done, model, rules = 0, self.checkpoint.model, self.checkpoint.preprocessing
        for batch in map_decoded(run, images, model, rules, self.threads):
            yield batch
            done += len(batch.names)
            self.monitor.progress(task, done, len(images))

    def map_all(
        self, function: Callable[[Array], Array], images: Sequence[ImageInput], task: str
    ) -> Array:
        """Return a row for each of one or more images, all of which must be readable."""
        rows = []
        for batch in self.map(lambda records, _: function(records), images, task):
            if batch.result is None or any(batch.faults):
                raise ImagerecError("Cannot read {}: {}.".format(*batch.unreadable.popitem()))
            rows.append(batch.result)
        return np.concatenate(rows)


def paths_in(images: Sequence[ImageInput]) -> list[str]:
    """Return the images that are files or folders, and not in memory."""
    return [] if isinstance(images, np.ndarray) else [one for one in images if isinstance(one, str)]


def with_folders_listed(images: Sequence[ImageInput]) -> Sequence[ImageInput]:
    """Replace folders by their images. One that has none stays, to be reported in its turn."""
    if not (folders := set(filter(os.path.isdir, paths_in(images)))):
        return images
    listed: list[ImageInput] = []
    for one in images:
        listed += (isinstance(one, str) and one in folders and list(images_under(one))) or [one]
    return listed
