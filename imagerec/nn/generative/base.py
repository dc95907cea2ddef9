"""What every generative layer provides, and the sampling that they share."""

from abc import abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imagerec.nn.layer import Layer, Run
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool

# Adds `run.share` times the gradient for a batch, and returns the loss that the guard watches.
Loss = Callable[[Array, Run], Array]
# From binary images to named figures for each, in nats.
Likelihood = Callable[[Array, Random], dict[str, Array]]


class Plain(NamedTuple):
    """A dense layer and its activation, as a classifier would have them."""

    weight: Array
    bias: Array
    activation: Layer


class Generative(Layer):
    """Takes flat images. `mean_image` must be set before the parameters are initialised."""

    mean_image: Array

    @abstractmethod
    def stages(self) -> list[tuple[Loss, float]]:
        """Return what to minimise in turn, each with its share of the run."""

    @abstractmethod
    def reconstruct(self, x: Array) -> Array:
        """Return the images as the model draws them from their features."""

    @abstractmethod
    def sample(self, count: int, random: Random) -> Array:
        """Return the pixel means of new images, or raise a ValueError that says why it cannot."""

    @abstractmethod
    def filters(self) -> Array:
        """Return the weights nearest to the pixels, one filter to a row."""

    def likelihood(self, pool: ThreadPool) -> Likelihood | None:
        """Return the estimates of -log p(x) that the model can honestly give, if any."""
        return None

    def as_plain_layers(self) -> list[Plain] | None:
        """Return the way to the features as dense layers, if it is that simple."""
        return None

    def _mean_logits(self, *_: object) -> Array:
        """An initialiser for the biases that give the mean image."""
        mean = self.mean_image.clip(1e-3, 1 - 1e-3)
        logits: Array = np.log(mean / (1 - mean))
        return logits


def bernoulli(probabilities: Array, random: Random) -> Array:
    draws: Array = random.random(probabilities.shape, np.float32) < probabilities
    return draws.astype(probabilities.dtype)


def normal(like: Array, random: Random) -> Array:
    return random.standard_normal(like.shape, np.float32).astype(like.dtype, copy=False)


def squared_error(x: Array, y: Array) -> Array:
    """Return the sum over pixels, for each image."""
    errors: Array = np.vecdot(difference := x - y, difference)
    return errors


def log_mean_exp(values: Array) -> Array:
    """Reduce the first axis."""
    means = np.logaddexp.reduce(values.astype(np.float64), axis=0) - np.log(len(values))
    return np.asarray(means)
