"""Layers that move values between layouts without changing them."""

import math
from dataclasses import dataclass

import numpy as np

from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Scope, Shape
from imagerec.runtime.backend import Array


@dataclass(eq=False)
class Planes(Layer):
    """(batch, height, width, channels) → (height, width, batch, channels)."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "images")
        _, height, width, channels = shape
        return (height, width, BATCH, channels)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return x.transpose(1, 2, 0, 3), lambda dy: dy.transpose(2, 0, 1, 3)


@dataclass(eq=False)
class Flatten(Layer):
    """Any layout → (batch, features), in the order height, width, channel."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.batch_axis = shape.index(BATCH)
        return (BATCH, math.prod(size for size in shape if size != BATCH))

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        batch_first = np.moveaxis(x, self.batch_axis, 0)

        def backward(dy: Array) -> Array:
            return np.moveaxis(dy.reshape(batch_first.shape), 0, self.batch_axis)

        return batch_first.reshape(len(batch_first), -1), backward
