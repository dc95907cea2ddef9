"""What every head provides, so that no other code needs to know what kind of label it has."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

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
    """What a head says of one image. `label` is None if it is not sure enough."""

    label: str | None
    probability: float
    top: tuple[Guess, ...]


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
    """Gives meaning to a network's logits, one for each class. The checkpoint holds its fields."""

    classes: list[str]

    kind: ClassVar[str]  # Its name in a checkpoint.

    @abstractmethod
    def targets(self, listing: Listing) -> Array:
        """Encode the listing's labels, with one entry or row for each image."""

    @abstractmethod
    def class_counts(self, targets: Array) -> Array:
        """Count the images of each class."""

    @abstractmethod
    def loss(self, targets: Array, settings: "Settings") -> Loss:
        """Return the loss for training on these targets."""

    @abstractmethod
    def calibrated(self, logits: Array, targets: Array) -> Self:
        """Fit the probabilities to images that the network was not trained on."""

    @abstractmethod
    def probabilities(self, logits: Array) -> Array: ...

    @abstractmethod
    def answers(self, logits: Array, top_k: int, min_confidence: float) -> list[Answer]: ...

    @abstractmethod
    def scores(self, logits: Array, targets: Array) -> "Scores": ...

    @abstractmethod
    def to_onnx(self, graph: "Graph", logits: str) -> str:
        """Add the nodes from logits to probabilities."""
