"""Fully connected layers."""

from dataclasses import dataclass

from imagerec.nn.layer import NO_GRADIENT, Backward, Layer, Run, expect_layout, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, ones, scaled_normal, zeros
from imagerec.runtime.backend import Array, xp


@dataclass(eq=False)
class Dense(Layer):
    """y = xW + b, over the last axis."""

    units: int

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat", "tokens")
        self.weight = scope.parameter(
            "weight", (shape[-1], self.units), Role.WEIGHT, scaled_normal, stored_axes=(1, 0)
        )
        self.bias = scope.parameter("bias", (self.units,), Role.OFFSET, zeros)
        return (*shape[:-1], self.units)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        rows = x.reshape(-1, x.shape[-1])
        y = rows @ self.weight.value
        y += self.bias.value

        def backward(dy: Array) -> Array:
            dy = dy.reshape(-1, self.units)
            run.accumulate(self.weight, rows.T @ dy)
            run.accumulate(self.bias, sum_rows(dy))
            if self is run.first_trained:
                return NO_GRADIENT
            dx: Array = dy @ self.weight.value.T
            return dx.reshape(x.shape)

        return y.reshape(*x.shape[:-1], self.units), backward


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


def quantise(weight: Array) -> tuple[Array, Array]:
    """Return integers and a scale for each output, whose product is near (inputs, outputs) weights.

    An x86 CPU without VNNI multiplies inputs of up to 255 by two neighbouring weights, and adds the
    products in 16 bits. That sum cannot overflow if the two weights add up to at most 128.
    """
    pairs = weight[:-1:2] + weight[1::2]
    largest = xp.maximum(xp.abs(weight).max(axis=0), xp.abs(pairs).max(axis=0, initial=0))
    scale = xp.maximum(largest / 127, xp.finfo(xp.float32).tiny)  # Rounding may add 1 to a pair.
    return xp.rint(weight / scale).astype(xp.int8), scale
