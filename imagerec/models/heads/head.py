"""What every head provides, so that no other code needs to know what kind of label it has."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from imagerec.data.sources.listing import Listing
from imagerec.runtime.backend import Array

if TYPE_CHECKING:
    from imagerec.models.heads.scores import Scores
    from imagerec.onnx.graph import Graph
    from imagerec.settings.values import Settings


class Guess(NamedTuple):
    label: str
    probability: float


class Answer(NamedTuple):
    """What a head says of one image."""

    label: str  # The `labels`, joined by semicolons.
    probability: float
    top: tuple[Guess, ...]
    labels: tuple[str, ...]
    probabilities: dict[str, float] | None  # Of the head's `listed_classes`, if it has any.


class Loss(Protocol):
    """What training minimises, for one training set."""

    chance: float  # The loss of a network that knows nothing.
    guessing: float  # The loss of one that knows only how common each class is.

    def __call__(self, logits: Array, targets: Array) -> tuple[Array, Array]:
        """Return the batch's mean loss, and its gradient with respect to the logits."""

    def pseudo_labels(self, logits: Array) -> tuple[Array, Array]:
        """Mark the rows that are confident enough to learn from, and return their targets."""


@dataclass(frozen=True)
class Head(ABC):
    """Gives meaning to a network's logits, one for each class. The checkpoint holds its fields.

    Logits are divided by `temperature`, and `offsets` are then added.
    """

    classes: list[str]
    temperature: float = 1.0
    offsets: list[float] = field(default_factory=list)  # Empty if all are 0.
    shares: list[float] = field(default_factory=list)  # Of the training images, in each class.
    # A class that has a threshold is given when its probability reaches it, and only then.
    thresholds: dict[str, float] = field(default_factory=dict)

    kind: ClassVar[str]  # Its name in a checkpoint.

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise ValueError("its temperature is not a positive number")
        self._check_each_class(self.offsets, self.shares)
        if not all(name in self.classes and 0 <= p <= 1 for name, p in self.thresholds.items()):
            raise ValueError("its thresholds are not probabilities of its classes")

    @property
    def listed_classes(self) -> list[str]:
        """The classes whose probabilities every answer lists."""
        return []

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Self:
        return replace(self, thresholds=self.thresholds | dict(thresholds))

    @abstractmethod
    def known_part(self, listing: Listing) -> tuple[Listing, Counter[str]]:
        """Leave out what this head has no class for, and count those images by their labels."""

    @abstractmethod
    def targets(self, listing: Listing) -> Array:
        """Encode the listing's labels, with one entry or row for each image."""

    @abstractmethod
    def class_counts(self, targets: Array) -> Array:
        """Count the images of each class."""

    @abstractmethod
    def loss(self, targets: Array, settings: Settings) -> Loss:
        """Return the loss for training on these targets."""

    @abstractmethod
    def for_training(self, targets: Array, settings: Settings) -> Self:
        """Return the head of a network trained with that loss. It knows the classes' shares."""

    @abstractmethod
    def calibrated(self, logits: Array, targets: Array) -> Self:
        """Fit the probabilities to images that the network was not trained on."""

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    @abstractmethod
    def answers(self, logits: Array, top_k: int) -> list[Answer]: ...

    @abstractmethod
    def evidence(self, logits: Array, number: int) -> Array:
        """Return how strongly each row speaks for one class, linearly in the logits."""

    @abstractmethod
    def scores(self, logits: Array, targets: Array) -> Scores: ...

    @abstractmethod
    def to_onnx(self, graph: Graph, logits: str) -> str:
        """Add the nodes from logits to probabilities."""

    def _check_each_class(self, *lists: list[float]) -> None:
        for values in filter(None, lists):
            if len(values) != len(self.classes) or not all(map(math.isfinite, values)):
                raise ValueError("its calibration does not hold a number for each class")

    def _top(self, ranks: Array, probabilities: Array, count: int) -> list[tuple[Guess, ...]]:
        """Pick each row's classes one by one: sorting a thousand takes longer than the network."""
        best = np.empty((len(ranks), min(count, ranks.shape[1])), np.intp)
        best[:, 0] = ranks.argmax(axis=1)
        left, rows = ranks.copy() if count > 1 else ranks, np.arange(len(ranks))
        for place in range(1, best.shape[1]):
            left[rows, best[:, place - 1]] = -np.inf
            best[:, place] = left.argmax(axis=1)
        chosen = zip(best.tolist(), probabilities[rows[:, None], best].tolist(), strict=True)
        name = self.classes.__getitem__
        return [
            tuple(map(Guess, map(name, numbers), stated, strict=True)) for numbers, stated in chosen
        ]
