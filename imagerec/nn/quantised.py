"""Frozen layers whose weights are 8-bit integers, with a scale for each output.

Here they compute in floating point. The engine in `imagerec.onnx` also rounds their inputs.
"""

from dataclasses import dataclass

import numpy as np

from imagerec.nn.convolution import Conv
from imagerec.nn.layer import Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Role, Scope, Shape, ones, zeros
from imagerec.runtime.backend import Array


@dataclass(eq=False)
class QuantisedDense(Layer):
    """y = (xW) · scale + b, where W holds 8-bit integers. None of the three is ever trained."""

    units: int

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat", "tokens")
        self.weight = scope.parameter("weight", (shape[-1], self.units), Role.FROZEN, zeros)
        self.weight.is_quantised = True
        self.scale = scope.parameter("scale", (self.units,), Role.FROZEN, ones)
        self.bias = scope.parameter("bias", (self.units,), Role.FROZEN, zeros)
        return (*shape[:-1], self.units)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        weight = self.weight.value * self.scale.value
        return x @ weight + self.bias.value, lambda dy: dy @ weight.T


@dataclass(eq=False)
class QuantisedConv(Conv):
    """y = (x * W) · scale + b, where W holds 8-bit integers. None of the three is ever trained."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        if self.bias:
            raise ValueError("it has a shift of its own, and takes no bias")
        output = super().build(shape, scope)
        self.weight.role, self.weight.is_quantised = Role.FROZEN, True
        self.scale = scope.parameter("scale", (self.channels,), Role.FROZEN, ones)
        self.shift = scope.parameter("shift", (self.channels,), Role.FROZEN, zeros)
        return output

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y, backward = super().__call__(x, run)
        return y * self.scale.value + self.shift.value, lambda dy: backward(dy * self.scale.value)

    def _suits_winograd(self, x: Array) -> bool:
        return False  # Its transforms take the type of the weights.


def quantise(weight: Array) -> tuple[Array, Array]:
    """Return integers and a scale for each output, whose product is near (inputs, outputs) weights.

    An x86 CPU without VNNI multiplies inputs of up to 255 by two neighbouring weights, and adds the
    products in 16 bits. That sum cannot overflow if the two weights add up to at most 128.
    """
    pairs = weight[:-1:2] + weight[1::2]
    largest = np.maximum(np.abs(weight).max(axis=0), np.abs(pairs).max(axis=0, initial=0))
    scale = np.maximum(largest / 127, np.finfo(np.float32).tiny)  # Rounding may add 1 to a pair.
    return np.rint(weight / scale).astype(np.int8), scale
