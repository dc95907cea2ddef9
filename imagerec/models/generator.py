"""A model of images without labels."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from imagerec.models.model import Model
from imagerec.nn.generative.base import Generative, Likelihood, bernoulli, squared_error
from imagerec.runtime.backend import Array, random_stream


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
        return self.stem(images)

    def figures(
        self, images: Array, seeds: list[int], likelihood: Likelihood | None
    ) -> dict[str, Array]:
        """Return each image's reconstruction error, and the estimates that `likelihood` gives.

        Those take binary pixels, which each image draws from its own seed.
        """
        rows = self.rows(images)
        errors = {"squared_error": squared_error(rows, self.layer.reconstruct(rows))}
        if not likelihood:
            return errors
        binary = np.stack(list(map(bernoulli, rows, map(random_stream, seeds), strict=True)))
        return errors | likelihood(binary, random_stream(seeds[0]))

    def images(self, rows: Array) -> Array:
        return 255 * rows.reshape(-1, *self.network.example_shape)
