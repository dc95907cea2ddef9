"""What the loop minimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from imagerec.nn.combinators import chain
from imagerec.nn.generative.base import Generative, Loss, squared_error
from imagerec.nn.layer import Layer, Run
from imagerec.nn.losses import cross_entropy, log_softmax
from imagerec.runtime.backend import Array, xp
from imagerec.settings.declarations import Settings

CLEARLY = 0.95

Inputs = Callable[[Array, int, Run], Array]  # (examples, epoch, run) → a batch


class Objective(Protocol):
    examples: int
    chance_loss: float  # That of a network which knows nothing; 0 if that is not known.

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        """Add `run.share` times the gradient of these examples' mean loss, and return that loss."""

    def beats_guessing(self, examples: Array) -> bool:
        """Does the network do clearly better on these than one that ignores the images?"""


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
        self.chance_loss = math.log(classes)
        self.guessing_loss = float(-frequencies @ xp.log(frequencies))
        prior = frequencies if settings.balance else xp.full(classes, 1 / classes, xp.float32)
        self.log_prior = xp.log(prior)
        self.spread = settings.label_smoothing * prior
        self.kept = 1 - settings.label_smoothing

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        logits, backward = chain(self.layers, self.inputs(examples, epoch, run), run)
        loss, d_logits = self.loss(logits, self.labels[examples])
        backward(d_logits * run.share)
        return loss

    def beats_guessing(self, examples: Array) -> bool:
        return bool(self(examples, 0, Run()) < CLEARLY * self.guessing_loss)

    def loss(self, logits: Array, labels: Array) -> tuple[Array, Array]:
        targets = self.spread.astype(logits.dtype)[None].repeat(len(labels), axis=0)
        targets[xp.arange(len(labels)), labels] += self.kept
        return cross_entropy(logits + self.log_prior, targets)


class ManyHeads:
    """The sum of several classifiers' losses, whose logits the layers give side by side.

    `learns`, (examples, heads), says which heads learn from each example.
    """

    def __init__(self, each: Classification, learns: Array) -> None:
        self.each, self.learns, self.examples = each, learns, each.examples
        self.heads = learns.shape[1]
        self.chance_loss = self.heads * each.chance_loss

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        each = self.each
        outputs, backward = chain(each.layers, each.inputs(examples, epoch, run), run)
        logits = outputs.reshape(len(examples), self.heads, -1)
        rows, heads = xp.nonzero(self.learns[examples])
        d_logits = xp.zeros_like(logits)
        loss, d_logits[rows, heads] = each.loss(logits[rows, heads], each.labels[examples[rows]])
        backward(d_logits.reshape(outputs.shape) * (self.heads * run.share))
        total: Array = self.heads * loss
        return total

    def beats_guessing(self, examples: Array) -> bool:
        return bool(self(examples, 0, Run()) < CLEARLY * self.heads * self.each.guessing_loss)


class Consistency:
    """Classification, plus confident guesses at unlabelled images as their labels (FixMatch, Sohn
    et al., 2020). A guess is made on the `plain` image and learned on the `distorted` one.

    An epoch is a pass over the larger of the two sets. Labelled images are drawn at random: at
    least one for every four unlabelled ones.
    """

    CONFIDENCE = 0.9  # Of the most that label smoothing leaves to one class.

    def __init__(
        self,
        labelled: Classification,
        plain: Callable[[Array], Array],
        distorted: Inputs,
        unlabelled: int,
    ) -> None:
        self.labelled, self.plain, self.distorted = labelled, plain, distorted
        self.unlabelled, self.examples = unlabelled, max(unlabelled, labelled.examples)
        self.chance_loss = labelled.chance_loss

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        labelled = self.labelled
        count = math.ceil(len(examples) * max(1 / 4, labelled.examples / self.examples))
        known = run.random.integers(0, labelled.examples, count)
        sure, guesses = self._sure_guesses(examples[examples < self.unlabelled])
        images = [labelled.inputs(known, epoch, run)]
        images += [self.distorted(sure, epoch, run)] if len(sure) else []

        logits, backward = chain(labelled.layers, xp.concatenate(images), run)
        loss, d_logits = labelled.loss(logits[:count], labelled.labels[known])
        if len(sure):
            guessed_loss, d_guessed = labelled.loss(logits[count:], guesses)
            weight = len(sure) / len(examples)
            loss, d_logits = loss + weight * guessed_loss, xp.vstack([d_logits, weight * d_guessed])
        backward(d_logits * run.share)
        return loss

    def beats_guessing(self, examples: Array) -> bool:
        return self.labelled.beats_guessing(examples * self.labelled.examples // self.examples)

    def _sure_guesses(self, examples: Array) -> tuple[Array, Array]:
        if not len(examples):
            return examples, examples
        guesses = log_softmax(chain(self.labelled.layers, self.plain(examples), Run())[0])
        is_sure = guesses.max(axis=1) > math.log(self.CONFIDENCE * self.labelled.kept)
        return examples[is_sure], guesses[is_sure].argmax(axis=1)


@dataclass
class Unsupervised:
    """One of a generative layer's losses."""

    layer: Generative
    loss: Loss
    inputs: Inputs
    examples: int
    chance_loss: float = 0.0

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        return self.loss(self.inputs(examples, epoch, run), run)

    def beats_guessing(self, examples: Array) -> bool:
        x = self.inputs(examples, 0, Run())
        error = squared_error(x, self.layer.reconstruct(x)).mean()
        return bool(error < CLEARLY * squared_error(x, self.layer.mean_image).mean())
