"""Losses, each returned with its gradient."""

import numpy as np

from imagerec.runtime.backend import Array


def log_softmax(logits: Array) -> Array:
    shifted: Array = logits - logits.max(axis=-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(axis=-1, keepdims=True))
    return shifted


def cross_entropy(logits: Array, targets: Array) -> tuple[Array, Array]:
    """Return the batch's mean of -Σ t log softmax(z), for rows of targets that sum to 1."""
    log_probabilities = log_softmax(logits)
    loss = -(targets * log_probabilities).sum() / len(logits)
    return loss, (np.exp(log_probabilities) - targets) / len(logits)
