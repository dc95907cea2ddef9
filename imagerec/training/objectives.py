"""What the loop minimises."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

from imagerec.backend import Array, Random, xp
from imagerec.config import Settings
from imagerec.nn.combinators import chain
from imagerec.nn.layer import Layer, Run
from imagerec.nn.losses import cross_entropy

Inputs = Callable[[Array, int, Random], Array]  # (examples, epoch, random) → a batch


class Objective(Protocol):
    examples: int
    ignorant_loss: float  # That of a network which knows nothing.

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        """Add `run.share` times the gradient of these examples' mean loss, and return that loss."""


class Classification:
    """Softmax cross-entropy against smoothed labels.

    With `balance`, the log of each class's frequency is added to its logit in training only. The
    network then need not learn which classes are common, and so does not favour them (Menon et
    al., 2021). Labels are smoothed towards the same frequencies: an even spread would look like
    evidence for the rare classes.
    """

    def __init__(
        self,
        layers: Sequence[Layer],
        inputs: Inputs,
        labels: Array,
        classes: int,
        settings: Settings,
    ) -> None:
        self.layers, self.inputs, self.labels = layers, inputs, labels
        self.examples = len(labels)
        self.ignorant_loss = math.log(classes)
        counts = xp.bincount(labels, minlength=classes) if settings.balance else xp.ones(classes)
        prior = (xp.maximum(counts, 1) / xp.maximum(counts, 1).sum()).astype(xp.float32)
        self.log_prior = xp.log(prior)
        self.spread = settings.label_smoothing * prior
        self.kept = 1 - settings.label_smoothing

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        logits, backward = chain(self.layers, self.inputs(examples, epoch, run.random), run)
        targets = self.spread.astype(logits.dtype)[None].repeat(len(examples), axis=0)
        targets[xp.arange(len(examples)), self.labels[examples]] += self.kept
        loss, d_logits = cross_entropy(logits + self.log_prior, targets)
        backward(d_logits * run.share)
        return loss
