"""The fully connected layer."""

from dataclasses import dataclass

from imagerec.nn.layer import NO_GRADIENT, Backward, Layer, Run, expect_layout, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, scaled_normal, zeros
from imagerec.runtime.backend import Array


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
