"""Translates a classifier, layer by layer. Planes become (batch, channels, height, width)."""

import math
from collections.abc import Sequence
from typing import Any

import onnx
from onnx import TensorProto, helper

from imagerec.errors import ImagerecError
from imagerec.models.classifier import Classifier
from imagerec.nn.activations import Dropout, Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import Attention, ClassToken, Tokens
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.description import type_name
from imagerec.nn.generative.draw import Draw
from imagerec.nn.generative.rbm import SpikeSlabRbm, SubspaceRbm
from imagerec.nn.layer import BATCH, Layer
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.normalisation import (
    BATCH_NORM_EPSILON,
    LAYER_NORM_EPSILON,
    BatchNorm,
    LayerNorm,
    Standardise,
)
from imagerec.nn.parameters import Shape
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool
from imagerec.onnx.generative import draw_features, machine_features
from imagerec.onnx.graph import Graph
from imagerec.runtime.backend import Array, xp

OPSET, IR_VERSION = 17, 8  # The first with LayerNormalization, for the widest support.
TO_PLANES, FROM_PLANES = (0, 3, 1, 2), (0, 2, 3, 1)


def to_onnx(classifier: Classifier, metadata: dict[str, str]) -> onnx.ModelProto:
    """The input `images` is float32 (batch, height, width, channels), from 0 to 255."""
    network = classifier.network
    graph, shape = _Graph(network.outputs), (BATCH, *network.example_shape)
    logits = graph.chain(network.layers, "images", shape)
    if classifier.flip:
        mirrored = graph.node("Slice", "images", [-1], [-(2**62)], [2], [-1])
        logits = graph.node("Mean", logits, graph.chain(network.layers, mirrored, shape))
    scaled = graph.node("Div", logits, classifier.temperature)
    graph.nodes.append(helper.make_node("Softmax", [scaled], ["probabilities"]))

    def port(name: str, shape: Shape) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape[1:]])

    ports = [port("images", shape)], [port("probabilities", network.output_shape)]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "classifier", *ports, list(graph.constants.values())),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="imagerec",
    )
    helper.set_model_props(model, metadata)
    return model


class _Graph(Graph):
    def __init__(self, outputs: dict[object, Shape]) -> None:
        super().__init__()
        self.outputs = outputs

    def chain(self, layers: Sequence[Layer], x: str, shape: Shape) -> str:
        for layer in layers:
            x, shape = self._layer(layer, x, shape), self.outputs[layer]
        return x

    def _layer(self, layer: Layer, x: str, shape: Shape) -> str:
        """Translate a layer whose input has `shape`."""
        node, is_planes = self.node, shape[0] != BATCH

        def channels_last() -> str:
            return node("Transpose", x, perm=FROM_PLANES) if is_planes else x

        def affine(scale: Array, shift: Array) -> str:
            along = (-1, 1, 1) if is_planes else (-1,)
            return node("Add", node("Mul", x, scale.reshape(along)), shift.reshape(along))

        match layer:
            case Frozen():
                return self.chain(layer.layers, x, shape)
            case Residual():
                branches = layer.layers, layer.shortcut
                return node("Add", *(self.chain(branch, x, shape) for branch in branches))
            case Dropout():
                return x
            case Relu() | Sigmoid() | Tanh():
                return node(type(layer).__name__, x)
            case Gelu():
                return self._gelu(x)
            case Dense():
                return self.dense(layer, x)
            case Conv():
                weights = (layer.weight, layer.offset) if layer.bias else (layer.weight,)
                return node(
                    "Conv", x, *weights, strides=[layer.stride] * 2, pads=[layer.margin] * 4
                )
            case MaxPool() | AveragePool():
                window: dict[str, Any] = {
                    "kernel_shape": [layer.size] * 2,
                    "strides": [layer.step] * 2,
                }
                window |= {"count_include_pad": 1} if isinstance(layer, AveragePool) else {}
                return node(type(layer).__name__, x, pads=[layer.padding] * 4, **window)
            case GlobalPool():
                return node("Flatten", node("GlobalAveragePool", x))
            case Standardise():
                return affine(1 / layer.deviation.value, -layer.mean.value / layer.deviation.value)
            case BatchNorm():
                scale = layer.weight.value / xp.sqrt(layer.variance.value + BATCH_NORM_EPSILON)
                return affine(scale, layer.bias.value - layer.mean.value * scale)
            case LayerNorm():
                operands = channels_last(), layer.weight, layer.bias
                y = node("LayerNormalization", *operands, epsilon=LAYER_NORM_EPSILON)
                return node("Transpose", y, perm=TO_PLANES) if is_planes else y
            case Planes():
                return node("Transpose", x, perm=TO_PLANES)
            case Flatten():
                return node("Flatten", channels_last())
            case Tokens():
                tokens = node("Reshape", channels_last(), [0, -1, shape[-1]])
                return node("Add", node("Pad", tokens, [0, 1, 0, 0, 0, 0]), layer.embedding)
            case ClassToken():
                return node("Flatten", node("Slice", x, [0], [1], [1]))
            case Attention():
                return self._attention(x, layer.heads, shape[-1] // 3)
            case SpikeSlabRbm() | SubspaceRbm():
                return machine_features(self, layer, x)
            case Draw():
                return draw_features(self, layer, x)
        raise ImagerecError(f"A {type_name(type(layer))} layer cannot be exported to ONNX.")

    def _gelu(self, x: str) -> str:
        node = self.node
        squares = node("Min", node("Mul", x, x), Gelu.LARGEST_SQUARE)
        inner = node("Add", node("Mul", squares, Gelu.C), Gelu.B)
        inner = node("Mul", node("Add", node("Mul", inner, squares), Gelu.A), x)
        return node("Mul", node("Mul", x, 0.5), node("Add", node("Tanh", inner), 1.0))

    def _attention(self, x: str, heads: int, features: int) -> str:
        node = self.node

        def part(number: int, axes: Shape) -> str:
            values = node("Slice", x, [number * features], [(number + 1) * features], [2])
            return node("Transpose", node("Reshape", values, [0, 0, heads, -1]), perm=axes)

        scores = node("MatMul", part(0, (0, 2, 1, 3)), part(1, (0, 2, 3, 1)))
        shares = node("Softmax", node("Div", scores, math.sqrt(features / heads)))
        y = node("Transpose", node("MatMul", shares, part(2, (0, 2, 1, 3))), perm=(0, 2, 1, 3))
        return node("Reshape", y, [0, 0, features])
