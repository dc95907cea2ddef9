"""What the loop minimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from imagerec.backend import Array, Random, xp
from imagerec.config import Settings
from imagerec.nn.combinators import chain
from imagerec.nn.layer import Layer, Run
from imagerec.nn.losses import cross_entropy, log_softmax

Inputs = Callable[[Array, int, Random], Array]  # (examples, epoch, random) → a batch


class Objective(Protocol):
    examples: int
    ignorant_loss: float  # That of a network which knows nothing; 0 if that is not known.
    guessing_loss: float  # The least that ignoring the images achieves; infinite if not known.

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
        counts = xp.maximum(xp.bincount(labels, minlength=classes), 1)
        frequencies = (counts / counts.sum()).astype(xp.float32)
        self.ignorant_loss = math.log(classes)
        self.guessing_loss = float(-frequencies @ xp.log(frequencies))
        prior = frequencies if settings.balance else xp.full(classes, 1 / classes, xp.float32)
        self.log_prior = xp.log(prior)
        self.spread = settings.label_smoothing * prior
        self.kept = 1 - settings.label_smoothing

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        logits, backward = chain(self.layers, self.inputs(examples, epoch, run.random), run)
        loss, d_logits = self.loss(logits, self.labels[examples])
        backward(d_logits * run.share)
        return loss

    def loss(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        targets = self.spread.astype(logits.dtype)[None].repeat(len(labels), axis=0)
        targets[xp.arange(len(labels)), labels] += self.kept
        return cross_entropy(logits + self.log_prior, targets)


class Consistency:
    """Classification, plus confident guesses at unlabelled images as their labels (FixMatch, Sohn
    et al., 2020). A guess is made on the `plain` image and learned on the `distorted` one.

    The examples are the unlabelled images. Each step adds labelled ones, drawn at random.
    """

    CONFIDENCE = 0.9  # Of the most that label smoothing leaves to one class.
    UNLABELLED_PER_LABELLED = 4

    def __init__(
        self,
        labelled: Classification,
        plain: Callable[[Array], Array],
        distorted: Inputs,
        examples: int,
    ) -> None:
        self.labelled, self.plain, self.distorted = labelled, plain, distorted
        self.examples = examples
        self.ignorant_loss, self.guessing_loss = labelled.ignorant_loss, labelled.guessing_loss

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        labelled, layers = self.labelled, self.labelled.layers
        guesses = log_softmax(chain(layers, self.plain(examples), Run())[0])
        is_sure = guesses.max(axis=1) > math.log(self.CONFIDENCE * labelled.kept)
        count = math.ceil(len(examples) / self.UNLABELLED_PER_LABELLED)
        known = run.random.integers(0, labelled.examples, count)
        images = [labelled.inputs(known, epoch, run.random)]
        images += [self.distorted(examples[is_sure], epoch, run.random)] if is_sure.any() else []

        logits, backward = chain(layers, xp.concatenate(images), run)
        loss, d_logits = labelled.loss(logits[:count], labelled.labels[known])
        if is_sure.any():
            guessed_loss, d_guessed = labelled.loss(logits[count:], guesses[is_sure].argmax(axis=1))
            weight = float(is_sure.mean())
            loss, d_logits = loss + weight * guessed_loss, xp.vstack([d_logits, weight * d_guessed])
        backward(d_logits * run.share)
        return loss


@dataclass
class Unsupervised:
    """One of a generative layer's losses."""

    loss: Callable[[Array, Run], Array]
    inputs: Inputs
    examples: int
    ignorant_loss: float = 0.0
    guessing_loss: float = math.inf

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        return self.loss(self.inputs(examples, epoch, run.random), run)
