"""A network together with what turns its output into class probabilities."""

from dataclasses import dataclass

from imagerec.models.model import Model, mean_output
from imagerec.nn.losses import log_softmax
from imagerec.runtime.backend import Array, xp


@dataclass
class Classifier(Model):
    """p = softmax(z / temperature), where with `flip` z is the mean over both mirror images."""

    classes: list[str]
    flip: bool = False
    temperature: float = 1.0

    def sides(self, images: Array) -> list[Array]:
        return [images, images[:, :, ::-1]] if self.flip else [images]

    def logits(self, images: Array) -> Array:
        return mean_output(self.network.layers, self.sides(images))

    def log_probabilities(self, logits: Array) -> Array:
        return log_softmax(logits.astype(xp.float64) / self.temperature)

    def features(self, images: Array) -> Array:
        """Return what the last layer takes."""
        return mean_output(self.network.layers[:-1], self.sides(images))
