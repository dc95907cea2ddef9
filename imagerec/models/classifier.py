"""A network, with the head that gives its logits their meaning."""

from dataclasses import dataclass

from imagerec.models.heads.head import Head
from imagerec.models.model import Model, mean_output
from imagerec.runtime.backend import Array


@dataclass
class Classifier(Model):
    """With `flip`, an image's logits are the mean for the image and its mirror image."""

    head: Head
    flip: bool = False

    @property
    def classes(self) -> list[str]:
        return self.head.classes

    @property
    def view_count(self) -> int:
        return 1 + self.flip

    def views(self, images: Array) -> list[Array]:
        return [images, images[:, :, ::-1]] if self.flip else [images]

    def features(self, images: Array) -> Array:
        """Return what the last layer takes."""
        return mean_output(self.layers[:-1], self.views(images))

    def logits_from(self, features: Array) -> Array:
        """The last layer is linear, so the views' mean features give their mean logits."""
        return mean_output(self.layers[-1:], [features])

    def logits(self, images: Array) -> Array:
        return self.logits_from(self.features(images))
