"""The two terms of a variational bound."""

from collections.abc import Callable

import numpy as np

from imagerec.nn.activations import softplus
from imagerec.nn.generative.base import normal
from imagerec.runtime.backend import Array, Random


def pixel_nats(logits: Array, x: Array) -> Array:
    """Return -log p(x) for each image, under independent binary pixels."""
    nats: Array = softplus(logits).sum(axis=-1) - np.vecdot(logits, x)
    return nats


def draw_latent(
    moments: Array, random: Random | None
) -> tuple[Array, Array, Callable[[Array, float], Array]]:
    """Draw z = μ + √v ε from means and log-variances side by side; without `random`, take μ.

    Also return KL(N(μ, v) ‖ N(0, I)) for each row, and the function from z's gradient and the
    weight of that divergence to the moments' gradient.
    """
    mean, log_variance = np.hsplit(moments, 2)
    variance = np.exp(log_variance)
    spread = np.sqrt(variance) * (normal(mean, random) if random else 0)
    divergence = (mean**2 + variance - log_variance - 1).sum(axis=1) / 2

    def backward(dz: Array, weight: float) -> Array:
        return np.hstack([dz + weight * mean, (dz * spread + weight * (variance - 1)) / 2])

    return mean + spread, divergence, backward
