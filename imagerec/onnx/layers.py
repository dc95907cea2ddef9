"""Translates a network, layer by layer. Planes become (batch, channels, height, width).

OpenCV 4 knows fewer operators than ONNX Runtime, and does not know all the standard's defaults. So
the nodes spell out their attributes, and the tests run each layer in both.
"""

import math
from collections.abc import Sequence

import numpy as np

from imagerec.errors import ImagerecError
from imagerec.nn.activations import Dropout, Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import Attention, ClassToken, TokenPool, Tokens
from imagerec.nn.combinators import Concatenate, Frozen, Residual, Slowed
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.description import type_name
from imagerec.nn.layer import BATCH, Layer
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.network import Network
from imagerec.nn.normalisation import (
    BATCH_NORM_EPSILON,
    LAYER_NORM_EPSILON,
    BatchNorm,
    LayerNorm,
    Standardise,
)
from imagerec.nn.parameters import Shape
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool
from imagerec.nn.quantised import QuantisedConv, QuantisedDense
from imagerec.onnx.graph import Graph
from imagerec.onnx.messages import FLOAT, Attribute
from imagerec.runtime.backend import Array

TO_PLANES, FROM_PLANES = (0, 3, 1, 2), (0, 2, 3, 1)


class NetworkGraph(Graph):
    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def chain(self, layers: Sequence[Layer], x: str, shape: Shape) -> str:
        for layer in layers:
            x, shape = self.layer(layer, x, shape), self.network.outputs[layer]
        return x

    def layer(self, layer: Layer, x: str, shape: Shape) -> str:
        """Translate a layer whose input has `shape`."""
        node, is_planes = self.node, shape[0] != BATCH

        def channels_last() -> str:
            return node("Transpose", x, perm=FROM_PLANES) if is_planes else x

        def affine(scale: Array, shift: Array) -> str:
            along = (1, -1, 1, 1) if is_planes else (1,) * (len(shape) - 1) + (-1,)
            return node("Add", node("Mul", x, scale.reshape(along)), shift.reshape(along))

        def branches(fork: Residual | Concatenate) -> list[str]:
            return [self.chain(branch, x, shape) for branch in (fork.layers, fork.shortcut)]

        match layer:
            case Frozen() | Slowed():
                return self.chain(layer.layers, x, shape)
            case Residual():
                return node("Add", *branches(layer))
            case Concatenate():
                return node("Concat", *branches(layer), axis=1)
            case Dropout():
                return x
            case Relu() | Sigmoid() | Tanh():
                return node(type(layer).__name__, x)
            case Gelu():
                twice_phi = node("Add", node("Erf", node("Div", x, math.sqrt(2))), 1.0)
                return node("Mul", node("Mul", x, twice_phi), 0.5)
            case Dense():
                return self.dense(layer, x)
            case QuantisedDense():
                weight = node("Mul", node("Cast", layer.weight, to=FLOAT), layer.scale.value[None])
                return node("Add", node("MatMul", x, weight), layer.bias)
            case QuantisedConv():
                scale = layer.scale.value[:, None, None, None]
                weights = node("Mul", node("Cast", layer.weight, to=FLOAT), scale), layer.shift
                return node("Conv", x, *weights, **_window(layer.size, layer.stride, layer.margin))
            case Conv():
                filters = (layer.weight, layer.offset) if layer.bias else (layer.weight,)
                return node("Conv", x, *filters, **_window(layer.size, layer.stride, layer.margin))
            case MaxPool():
                return node("MaxPool", x, **_window(layer.size, layer.step, layer.padding))
            case AveragePool():
                if layer.padding:  # OpenCV ignores the attribute count_include_pad.
                    x = node("Pad", x, [0, 0, layer.padding, layer.padding] * 2)
                return node("AveragePool", x, **_window(layer.size, layer.step, 0))
            case GlobalPool():
                return node("Flatten", node("GlobalAveragePool", x))
            case Standardise():
                return affine(1 / layer.deviation.value, -layer.mean.value / layer.deviation.value)
            case BatchNorm():
                scale = layer.weight.value / np.sqrt(layer.variance.value + BATCH_NORM_EPSILON)
                return affine(scale, layer.bias.value - layer.mean.value * scale)
            case LayerNorm():
                operands = channels_last(), layer.weight, layer.bias
                y = node("LayerNormalization", *operands, axis=-1, epsilon=LAYER_NORM_EPSILON)
                return node("Transpose", y, perm=TO_PLANES) if is_planes else y
            case Planes():
                return node("Transpose", x, perm=TO_PLANES)
            case Flatten():
                return node("Flatten", channels_last())
            case Tokens():
                tokens = node("Reshape", channels_last(), [0, -1, shape[-1]])
                return node("Add", node("Pad", tokens, [0, 1, 0, 0, 0, 0]), layer.embedding)
            case ClassToken():
                return node("Flatten", self.columns(x, 0, 1))
            case TokenPool():
                first, patches = self.columns(x, 0, 1), self.columns(x, 1, shape[1])
                mean = node("ReduceSum", node("Mul", patches, layer.shares[None, :, None]), [1])
                extremes = [node(one, patches, axes=[1]) for one in ("ReduceMax", "ReduceMin")]
                return node("Flatten", node("Concat", first, mean, *extremes, axis=1))
            case Attention():
                width = shape[-1] // 3
                parts = [self.columns(x, n * width, (n + 1) * width, axis=2) for n in range(3)]
                return self.attention(parts, layer.heads, width)
        from imagerec.onnx.generative import features  # Few networks need these imports.

        if (output := features(self, layer, x)) is None:
            raise ImagerecError(f"A {type_name(type(layer))} layer cannot be exported to ONNX.")
        return output

    def attention(self, parts: list[str], heads: int, width: int) -> str:
        """The parts are the queries, keys and values, each (batch, tokens, width)."""
        node, swap = self.node, (0, 2, 1, 3)
        queries, keys, values = (
            node("Transpose", node("Reshape", part, [0, 0, heads, -1]), perm=axes)
            for part, axes in zip(parts, (swap, (0, 2, 3, 1), swap), strict=True)
        )
        scores = node("Div", node("MatMul", queries, keys), math.sqrt(width / heads))
        y = node("MatMul", node("Softmax", scores, axis=3), values)
        return node("Reshape", node("Transpose", y, perm=swap), [0, 0, width])


def _window(size: int, stride: int, padding: int) -> dict[str, Attribute]:
    return {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [padding] * 4}
