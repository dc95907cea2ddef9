"""A model of images without labels."""

from dataclasses import dataclass
from typing import cast

from imagerec.models.model import Model, mean_output
from imagerec.nn.generative.base import Generative
from imagerec.runtime.backend import Array


@dataclass
class Generator(Model):
    """Its network is a stem that flattens images and scales them to [0, 1], then `layer`."""

    def __post_init__(self) -> None:
        if len(self.network.body) != 1 or not isinstance(self.layer, Generative):
            raise ValueError("its network is not a generative layer")

    @property
    def layer(self) -> Generative:
        return cast(Generative, self.network.layers[-1])

    def rows(self, images: Array) -> Array:
        return mean_output(self.network.stem, [images])

    def images(self, rows: Array) -> Array:
        return 255 * rows.reshape(-1, *self.network.example_shape)
