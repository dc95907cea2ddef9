"""What the loop minimises."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from imagerec.models.heads.head import Loss
from imagerec.nn.combinators import chain
from imagerec.nn.generative import base as generative
from imagerec.nn.layer import Layer, Run
from imagerec.runtime.backend import Array

GUESSING_MARGIN = 0.95  # A loss below this share of a guesser's is clearly better.

Inputs = Callable[[Array, int, Run], Array]  # (examples, epoch, run) → a batch


class Objective(Protocol):
    @property
    def examples(self) -> int: ...

    @property
    def chance_loss(self) -> float:
        """The loss of a network that knows nothing, or 0 if that is not known."""

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        """Add `run.share` times the gradient of these examples' mean loss, and return that loss."""

    def beats_guessing(self, examples: Array) -> bool:
        """Does the network do clearly better on these than one that ignores the images?"""


class Classification:
    """A head's loss on labelled images."""

    def __init__(self, layers: Sequence[Layer], inputs: Inputs, targets: Array, loss: Loss) -> None:
        self.layers, self.inputs, self.targets, self.loss = layers, inputs, targets, loss
        self.examples, self.chance_loss = len(targets), loss.chance

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        logits, backward = chain(self.layers, self.inputs(examples, epoch, run), run)
        loss, d_logits = self.loss(logits, self.targets[examples])
        backward(d_logits * run.share)
        return loss

    def beats_guessing(self, examples: Array) -> bool:
        return bool(self(examples, 0, Run()) < GUESSING_MARGIN * self.loss.guessing)


class Consistency:
    """Classification, plus pseudo-labels for unlabelled images (FixMatch, Sohn et al., 2020).

    A confident answer for the `plain` image becomes the label of the `distorted` one. An epoch is a
    pass over the larger of the two sets. Labelled images are drawn at random: at least one for
    every four unlabelled ones.
    """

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
        sure, pseudo_labels = self._pseudo_labelled(examples[examples < self.unlabelled])
        images = [labelled.inputs(known, epoch, run)]
        images += [self.distorted(sure, epoch, run)] if len(sure) else []

        logits, backward = chain(labelled.layers, np.concatenate(images), run)
        loss, d_logits = labelled.loss(logits[:count], labelled.targets[known])
        if len(sure):
            pseudo_loss, d_pseudo = labelled.loss(logits[count:], pseudo_labels)
            weight = len(sure) / len(examples)
            loss, d_logits = loss + weight * pseudo_loss, np.vstack([d_logits, weight * d_pseudo])
        backward(d_logits * run.share)
        return loss

    def beats_guessing(self, examples: Array) -> bool:
        return self.labelled.beats_guessing(examples * self.labelled.examples // self.examples)

    def _pseudo_labelled(self, examples: Array) -> tuple[Array, Array]:
        if not len(examples):
            return examples, examples
        logits, _ = chain(self.labelled.layers, self.plain(examples), Run())
        is_sure, targets = self.labelled.loss.pseudo_labels(logits)
        return examples[is_sure], targets


@dataclass
class Unsupervised:
    """One of a generative layer's losses."""

    layer: generative.Generative
    loss: generative.Loss
    inputs: Inputs
    examples: int
    chance_loss: float = 0.0

    def __call__(self, examples: Array, epoch: int, run: Run) -> Array:
        return self.loss(self.inputs(examples, epoch, run), run)

    def beats_guessing(self, examples: Array) -> bool:
        x = self.inputs(examples, 0, Run())
        error = generative.squared_error(x, self.layer.reconstruct(x)).mean()
        guessing = generative.squared_error(x, self.layer.mean_image).mean()
        return bool(error < GUESSING_MARGIN * guessing)
