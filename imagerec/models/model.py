"""A trained network, and how to run it over many images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from imagerec.nn.combinators import chain
from imagerec.nn.layer import Layer, Run
from imagerec.nn.network import Network
from imagerec.runtime.backend import Array, xp
from imagerec.runtime.threads import ThreadPool


@dataclass
class Model:
    network: Network

    def batch_size(self, count: int) -> int:
        """Say how many of `count` images to take at once.

        A small network takes what stays near the cache. A large one takes enough to repay reading
        its weights, but leaves some of a short list to another core.
        """
        return max(min(512, (1 << 23) // self.network.activations), min(32, (count + 1) // 2), 1)

    def features(self, images: Array) -> Array:
        return mean_output(self.network.layers, [images])

    def map_batches(
        self, function: Callable[[slice], Array], count: int, pool: ThreadPool
    ) -> Array:
        """Join what `function` gives for each batch of `count` images."""
        size = self.batch_size(count)
        batches = [slice(start, start + size) for start in range(0, count, size)]
        return xp.concatenate(pool.map(function, batches))


@xp.errstate(all="ignore")  # Weights that are about to trip the guard may overflow here.
def mean_output(layers: Sequence[Layer], views: Sequence[Array]) -> Array:
    outputs = [chain(layers, view, Run())[0] for view in views]
    return sum(outputs[1:], start=outputs[0]) / len(outputs)
