"""A network, with the head that gives its logits their meaning."""

from dataclasses import dataclass
from functools import cached_property

from imagerec.data.augment import Symmetry, symmetries
from imagerec.models.heads.head import Head
from imagerec.models.model import Model, mean_output
from imagerec.runtime.backend import Array


@dataclass
class Classifier(Model):
    """An image's logits are the mean over its views: mirrored with `flip`, turned with `rotate`."""

    head: Head
    flip: bool = False
    rotate: bool = False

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

    def features(self, images: Array) -> Array:
        """Return what the last layer takes."""
        return mean_output(self.layers[:-1], self.views(images))

    def logits_from(self, features: Array) -> Array:
        """The last layer is linear, so the views' mean features give their mean logits."""
        return mean_output(self.layers[-1:], [features])

    def logits(self, images: Array) -> Array:
        return self.logits_from(self.features(images))
