"""Temperature scaling (Guo et al., 2017): one number that makes probabilities match frequencies."""

from imagerec.nn.losses import log_softmax
from imagerec.runtime.backend import Array, xp

LEAST_IMAGES = 50


def fit_temperature(logits: Array, labels: Array) -> float:
    """Return the T that minimises the cross-entropy of softmax(logits / T), or 1 on few images.

    Each label is doubted by 1 / (n + 2), as in Platt's method, so that a faultless validation set
    does not make the model certain.
    """
    if len(labels) < LEAST_IMAGES:
        return 1.0
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * logits[xp.arange(len(labels)), labels].mean() + doubt * logits.mean()
    # The loss is convex in 1/T, and flat where the expected logit equals the target's. Bisect.
    low, high = 0.02, 50.0
    for _ in range(14):
        temperature = (low * high) ** 0.5
        expected = xp.vdot(xp.exp(log_softmax(logits / temperature)), logits) / len(labels)
        low, high = (temperature, high) if expected > target else (low, temperature)
    return float((low * high) ** 0.5)
