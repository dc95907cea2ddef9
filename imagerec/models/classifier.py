"""A network, with the head that gives its logits their meaning."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from imagerec.data.augment import Symmetry, symmetries
from imagerec.models.familiarity import Familiarity
from imagerec.models.heads.head import Head
from imagerec.models.model import Model, mean_output
from imagerec.nn.normalisation import Standardise
from imagerec.runtime.backend import Array


class Outputs(NamedTuple):
    logits: Array
    unfamiliar: Array | None  # None if the model has no summary of its training images.


@dataclass
class Classifier(Model):
    """An image's logits are the mean over its views: mirrored with `flip`, turned with `rotate`."""

    head: Head
    flip: bool = False
    rotate: bool = False
    familiarity: Familiarity | None = None

    @property
    def classes(self) -> list[str]:
        return self.head.classes

    @cached_property
    def symmetries(self) -> list[Symmetry]:
        return symmetries(self.flip, self.rotate, self.network.example_shape)

    @property
    def view_count(self) -> int:
        return len(self.symmetries)

    def views(self, images: Array) -> list[Array]:
        return [symmetry(images) for symmetry in self.symmetries]

    @cached_property
    def has_frozen_backbone(self) -> bool:
        """Only a probe's layers start by standardising what the stem gives."""
        return isinstance(self.network.body[0], Standardise)

    def features(self, images: Array) -> Array:
        """Return what the last layer takes."""
        return mean_output(self.layers[:-1], self.views(images))

    def logits(self, images: Array) -> Array:
        return self.outputs(images, finds_unfamiliar=False).logits

    def outputs(
        self, images: Array, stem_outputs: list[Array] | None = None, finds_unfamiliar: bool = True
    ) -> Outputs:
        """A frozen backbone is not run if its output for each view is given."""
        if self.has_frozen_backbone:
            stem_outputs = stem_outputs or [self.stem(view) for view in self.views(images)]
            features = mean_output(self.network.body[:-1], stem_outputs)
            summarised = mean_output([], stem_outputs)
        else:
            features = summarised = self.features(images)
        # The last layer is linear, so the views' mean features give their mean logits.
        logits = mean_output(self.network.layers[-1:], [features])
        summary = self.familiarity if finds_unfamiliar else None
        return Outputs(logits, summary.is_unfamiliar(summarised, images) if summary else None)
