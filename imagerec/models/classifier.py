"""A network together with what turns its output into class probabilities."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from imagerec.backend import Array, xp
from imagerec.machine import Team
from imagerec.nn.combinators import chain
from imagerec.nn.layer import Layer, Run
from imagerec.nn.losses import log_softmax
from imagerec.nn.network import Network


@dataclass
class Classifier:
    """p = softmax(z / temperature), where with `flip` z is the mean over both mirror images."""

    network: Network
    classes: list[str]
    flip: bool = False
    temperature: float = 1.0

    @property
    def batch_size(self) -> int:
        """Enough images for efficient products, and few enough to stay near the cache."""
        return min(512, max(8, (1 << 23) // self.network.activations))

    def sides(self, images: Array) -> list[Array]:
        return [images, images[:, :, ::-1]] if self.flip else [images]

    def logits(self, images: Array) -> Array:
        return mean_output(self.network.layers, self.sides(images))

    def log_probabilities(self, logits: Array) -> Array:
        return log_softmax(logits.astype(xp.float64) / self.temperature)

    def map_batches(self, function: Callable[[slice], Array], count: int, team: Team) -> Array:
        """Join what `function` gives for each batch of `count` images."""
        size = self.batch_size
        batches = [slice(start, start + size) for start in range(0, count, size)]
        return xp.concatenate(team.map(function, batches))


@xp.errstate(all="ignore")  # Weights that are about to trip the guard may overflow here.
def mean_output(layers: Sequence[Layer], views: Sequence[Array]) -> Array:
    outputs = [chain(layers, view, Run())[0] for view in views]
    return sum(outputs[1:], start=outputs[0]) / len(outputs)
