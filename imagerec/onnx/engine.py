"""Runs a network's frozen stem in ONNX Runtime, with 8-bit products in its quantised layers."""

import importlib
import os
from types import ModuleType
from typing import ClassVar

import numpy as np

from imagerec.nn.activations import Gelu
from imagerec.nn.convolution import windows
from imagerec.nn.layer import BATCH, Layer
from imagerec.nn.network import Network
from imagerec.nn.parameters import Shape
from imagerec.nn.quantised import QuantisedConv, QuantisedDense
from imagerec.onnx.graph import INPUT
from imagerec.onnx.layers import FROM_PLANES, TO_PLANES, NetworkGraph
from imagerec.runtime.backend import Array

_OUTPUT = "features"
_NO_INPUT = ""  # In place of the weights' zero point, which is 0.


def import_runtime() -> ModuleType:
    """ONNX Runtime sends usage data to Microsoft, unless it is told not to before it starts."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return importlib.import_module("onnxruntime")


class Engine:
    """A function from images, (batch, height, width, channels), to the output of the stem.

    Any number of threads may call it at once, and each does its own work. Images go through one at
    a time: the products round their input to 256 levels over its whole range, so in a batch one
    image would change the answer for another.
    """

    def __init__(self, network: Network) -> None:
        onnxruntime = import_runtime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            _stem_model(network), options, providers=["CPUExecutionProvider"]
        )
        self._shape = network.outputs[network.stem[0]]

    def __call__(self, images: Array) -> Array:
        outputs = np.empty((len(images), *_batch_first(self._shape)), np.float32)
        for image, output in zip(images, outputs, strict=True):
            pixels = np.ascontiguousarray(image[None], np.float32)
            output[...] = self._session.run([_OUTPUT], {INPUT: pixels})[0][0]
        return outputs if self._shape[0] == BATCH else outputs.transpose(2, 3, 0, 1)


def _batch_first(shape: Shape) -> Shape:
    """Return the shape of one example in ONNX, which puts the channels of planes first."""
    return shape[1:] if shape[0] == BATCH else (shape[3], *shape[:2])


def _stem_model(network: Network) -> bytes:
    graph = _FusedGraph(network)
    features = graph.chain(network.stem, INPUT, (BATCH, *network.example_shape))
    shapes = network.example_shape, _batch_first(network.outputs[network.stem[0]])
    return graph.model(shapes[0], {_OUTPUT: (features, shapes[1])}, {})


class _FusedGraph(NetworkGraph):
    """The graph of an export, but with ONNX Runtime's own operators where they are quicker."""

    opsets: ClassVar = NetworkGraph.opsets | {"com.microsoft": 1}

    def layer(self, layer: Layer, x: str, shape: Shape) -> str:
        match layer:
            case Gelu():
                return self.node("com.microsoft.Gelu", x)
            case QuantisedDense():
                operands = layer.weight, layer.scale, _NO_INPUT, layer.bias
                return self.node("com.microsoft.DynamicQuantizeMatMul", x, *operands)
            case QuantisedConv():
                return self._convolve(layer, x, shape)
        return super().layer(layer, x, shape)

    def _convolve(self, layer: QuantisedConv, x: str, shape: Shape) -> str:
        """Round the input, copy out its windows, and multiply them by the filters as a matrix.

        ONNX Runtime's own 8-bit convolution would need to know the range of its output beforehand.
        The transpositions cost nothing, because it cancels those of neighbouring layers.
        """
        node, (height, width, _, channels) = self.node, shape
        x = node("Transpose", x, perm=FROM_PLANES)
        x, scale, zero = self.outputs(3, "DynamicQuantizeLinear", x)
        if (layer.size, layer.stride, layer.margin) != (1, 1, 0):
            # Row 0 stands for the padding, and the other rows are the positions.
            rows = node("Pad", node("Reshape", x, [-1, channels]), [1, 0, 0, 0], zero)
            numbers = np.arange(1, 1 + height * width).reshape(height, width, 1, 1)
            seen = windows(numbers, layer.size, layer.stride, layer.margin)
            x = node("Gather", rows, self.constant(seen.reshape(-1), f"windows {shape} {layer}"))
            x = node("Reshape", x, [1, *seen.shape[:2], -1])
        filters = self.constant(layer.weight.value.reshape(-1, layer.channels), layer.weight.name)
        operands = x, filters, scale, layer.scale, zero, _NO_INPUT, layer.shift
        y = node("com.microsoft.MatMulIntegerToFloat", *operands)
        return node("Transpose", y, perm=TO_PLANES)

    def attention(self, parts: list[str], heads: int, width: int) -> str:
        return self.node("com.microsoft.MultiHeadAttention", *parts, num_heads=heads)
