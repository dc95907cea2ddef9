"""What a network's filters respond to, in pixels."""

from dataclasses import dataclass

import numpy as np

from imagerec.nn.activations import Relu
from imagerec.nn.combinators import Frozen, Residual, chain, walk
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.generative.base import Generative
from imagerec.nn.layer import Backward, Layer, Run
from imagerec.nn.network import Network
from imagerec.nn.pooling import WindowPool
from imagerec.runtime.backend import Array


def first_filters(network: Network) -> Array:
    """Return the first layer's weights as (filters, height, width, channels) images."""
    for layer in network.layers:
        if isinstance(layer, Generative):
            return layer.filters().reshape(-1, *network.example_shape)
    first, *later = [layer for _, layer in walk(network.layers) if isinstance(layer, Conv | Dense)]
    if isinstance(first, Conv):
        return np.moveaxis(first.weight.value, 3, 0)
    weight = first.weight.value
    if first in network.stem_layers:  # Principal components: show the units that they feed.
        weight = weight @ later[0].weight.value
    if len(weight) != np.prod(network.example_shape):
        raise ValueError("its first weights do not lie on the pixels")
    return weight.T.reshape(-1, *network.example_shape)


@dataclass(eq=False)
class _Rectified(Layer):
    """A ReLU that, on the way back, rectifies the signal itself."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return np.maximum(x, 0), lambda signal: np.maximum(signal, 0)


class Deconvolution:
    """Projects one activation back to pixels (Zeiler and Fergus, 2014)."""

    def __init__(self, network: Network, target: Conv) -> None:
        self.network, self.layers = network, _path(network.layers, target)
        # The receptive field of the output at (i, j) starts at (i, j) · stride + start.
        self.start, self.stride, self.size = 0, 1, 1
        self._widen(self.layers)

    def activations(self, images: Array) -> Array:
        return chain(self.layers, images, Run())[0]

    def view(self, image: Array, row: int, column: int, channel: int) -> tuple[Array, Array]:
        """Return the patch that an activation saw, and its projection there."""
        y, backward = chain(self.layers, image[None], Run(gradient=np.zeros(self.network.size)))
        signal = np.zeros_like(y)
        signal[row, column, 0, channel] = 1
        rows, columns = (
            slice(max(0, begin), begin + self.size)
            for begin in (self.start + row * self.stride, self.start + column * self.stride)
        )
        return image[rows, columns], backward(signal)[0, rows, columns]

    def _widen(self, layers: list[Layer]) -> None:
        for layer in layers:
            if isinstance(layer, Residual):
                self._widen(layer.layers)
            elif isinstance(layer, Conv | WindowPool):
                self.start -= (
                    layer.margin if isinstance(layer, Conv) else layer.padding
                ) * self.stride
                self.size += (layer.size - 1) * self.stride
                self.stride *= layer.stride or layer.size


def _path(layers: list[Layer], target: Layer | None) -> list[Layer]:
    """Return the layers up to and with `target`, or all if it is not among them."""
    path: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Frozen):
            path += _path(layer.layers, target)
        elif isinstance(layer, Residual):
            branches = [_path(branch, target) for branch in (layer.layers, layer.shortcut)]
            path += next((one for one in branches if target in one), [Residual(*branches)])
        else:
            path.append(_Rectified() if isinstance(layer, Relu) else layer)
        if target in path:
            break
    return path
