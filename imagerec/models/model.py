"""A trained network, and how to run it over many images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from imagerec.nn.combinators import Frozen, chain
from imagerec.nn.description import describe
from imagerec.nn.layer import NO_GRADIENT, Backward, Layer, Run
from imagerec.nn.network import Network
from imagerec.nn.parameters import fingerprint
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool


@dataclass
class Model:
    network: Network

    @cached_property
    def has_engine(self) -> bool:
        return any(isinstance(layer, Frozen) and layer.engine for layer in self.network.stem)

    @cached_property
    def layers(self) -> list[Layer]:
        """The network's layers as they are run, with the engine in place of a stem that has one."""
        if not self.has_engine:
            return self.network.layers
        from imagerec.onnx.engine import Engine

        return [_FunctionLayer(Engine(self.network)), *self.network.body]

    @cached_property
    def _activations(self) -> int:
        return self.network.activations

    def batch_size(self, count: int) -> int:
        """Say how many of `count` images to take at once.

        A small network takes what stays near the cache. A large one takes enough to repay reading
        its weights, but leaves some of a short list to another core. The engine takes one.
        """
        if self.has_engine:
            return 1
        return max(min(512, (1 << 23) // self._activations), min(32, (count + 1) // 2), 1)

    def stem(self, images: Array) -> Array:
        return mean_output(self.layers[: len(self.network.stem)], [images])

    def stem_fingerprint(self) -> object:
        """Return a value that differs between any two stems."""
        parameters = (one for one in self.network.parameters if one.name.startswith("0."))
        return describe(self.network.stem), fingerprint(parameters)

    def features(self, images: Array) -> Array:
        return mean_output(self.layers, [images])

    def map_batches(
        self, function: Callable[[slice], Array], count: int, pool: ThreadPool
    ) -> Array:
        """Join what `function` gives for each batch of `count` images."""
        size = self.batch_size(count)
        batches = [slice(start, start + size) for start in range(0, count, size)]
        return np.concatenate(pool.map(function, batches))


@dataclass(eq=False)
class _FunctionLayer(Layer):
    function: Callable[[Array], Array]

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return self.function(x), lambda _: NO_GRADIENT


@np.errstate(all="ignore")  # Weights that are about to trip the guard may overflow here.
def mean_output(layers: Sequence[Layer], views: Sequence[Array]) -> Array:
    """Apply the layers to each view of a batch, and average."""
    outputs = [chain(layers, view, Run())[0] for view in views]
    return outputs[0] if len(outputs) == 1 else sum(outputs[1:], start=outputs[0]) / len(outputs)
