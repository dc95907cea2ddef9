"""Layers made of other layers."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, cast

import numpy as np

from imagerec.nn.layer import BATCH, NO_GRADIENT, Backward, Layer, Run
from imagerec.nn.parameters import Scope, Shape
from imagerec.runtime.backend import Array

CACHED_VALUES = 1 << 19
LEAST_ROWS = 4096  # Positions times images, to repay reading and transforming the weights.


def build_chain(layers: Sequence[Layer], shape: Shape, scope: Scope) -> Shape:
    for index, layer in enumerate(layers):
        try:
            shape = scope.outputs[layer] = layer.build(shape, scope.child(index))
        except ValueError as error:
            raise ValueError(f"layer {index} ({type(layer).__name__}): {error}") from None
    return shape


def chain(layers: Sequence[Layer], x: Array, run: Run) -> tuple[Array, Backward]:
    """Apply the layers in turn."""
    steps: list[tuple[Layer, Backward]] = []
    for layer in layers:
        x, layer_backward = layer(x, run)
        if run.gradient is not None:  # Otherwise each activation is freed as soon as it is used.
            steps.append((layer, layer_backward))
        del layer_backward

    def backward(dy: Array) -> Array:
        while steps:
            layer, layer_backward = steps.pop()
            dy = layer_backward(dy)
            if layer is run.first_trained:
                break
        return dy

    return x, backward


def walk(layers: Sequence[Layer], prefix: str = "") -> Iterator[tuple[str, Layer]]:
    """Yield every layer of the tree, with the name that starts the names of its parameters."""
    for index, layer in enumerate(layers):
        yield f"{prefix}{index}", layer
        for branch in fields(cast(Any, layer)):
            if branch.type == list[Layer]:
                yield from walk(getattr(layer, branch.name), f"{prefix}{index}.{branch.name}.")


@dataclass
class _Stretch:
    """Layers with outputs of one size, through which a batch goes a few images at a time.

    Large activations want few images, to stay in the cache; large weights want many, to be read
    less often. Early and late layers of one network differ by a factor of thirty in this.
    """

    layers: list[Layer]
    images: int
    input_axis: int
    output_axis: int = 0

    def __call__(self, x: Array) -> Array:
        parts = x.shape[self.input_axis] // self.images
        if parts <= 1:
            return chain(self.layers, x, Run())[0]
        inputs = np.array_split(x, parts, self.input_axis)
        return np.concatenate(
            [chain(self.layers, one, Run())[0] for one in inputs], self.output_axis
        )


@dataclass(eq=False)
class Frozen(Layer):
    """Layers that training leaves as they are, and that always act as they do in prediction.

    With `engine`, whoever runs the network gives these layers to `imagerec.onnx.engine`. Calling
    this layer itself always computes in NumPy, and is the reference for the engine's tests.
    """

    layers: list[Layer]
    engine: bool = False

    def build(self, shape: Shape, scope: Scope) -> Shape:
        inner = scope.child("layers", frozen=True)
        shapes = [shape]
        shape = build_chain(self.layers, shape, inner)
        shapes += [scope.outputs[layer] for layer in self.layers]
        self._stretches: list[_Stretch] = []
        for index, layer in enumerate(self.layers):
            has_weights = any(
                one.name.startswith(f"{inner.prefix}{index}.") for one in scope.declared
            )
            values, channels = abs(math.prod(shapes[index + 1])), shapes[index + 1][-1]
            images = max(1, max(CACHED_VALUES, LEAST_ROWS * channels) // values)
            if not self._stretches or (has_weights and images != self._stretches[-1].images):
                self._stretches.append(_Stretch([], images, shapes[index].index(BATCH)))
            stretch = self._stretches[-1]
            stretch.layers.append(layer)
            stretch.output_axis = shapes[index + 1].index(BATCH)
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        if run.gradient is not None and not run.first_trained:  # The pass goes back to the pixels.
            return chain(self.layers, x, Run(gradient=run.gradient))
        for stretch in self._stretches:
            x = stretch(x)
        return x, lambda _: NO_GRADIENT


@dataclass(eq=False)
class Slowed(Layer):
    """Layers that learn at a share of the run's rate, so that training only refines them."""

    layers: list[Layer]
    rate_share: float

    def build(self, shape: Shape, scope: Scope) -> Shape:
        earlier = len(scope.declared)
        shape = build_chain(self.layers, shape, scope.child("layers"))
        for parameter in scope.declared[earlier:]:
            parameter.rate_share *= self.rate_share
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return chain(self.layers, x, run)


@dataclass(eq=False)
class Residual(Layer):
    """y = layers(x) + shortcut(x), where an empty shortcut is the identity."""

    layers: list[Layer]
    shortcut: list[Layer] = field(default_factory=list)

    def build(self, shape: Shape, scope: Scope) -> Shape:
        main = build_chain(self.layers, shape, scope.child("layers"))
        short = build_chain(self.shortcut, shape, scope.child("shortcut"))
        if main != short:
            sizes = ["×".join(str(n) for n in side if n != BATCH) for side in (main, short)]
            raise ValueError(f"its layers give {sizes[0]}, but its shortcut gives {sizes[1]}")
        return main

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        main, main_backward = chain(self.layers, x, run)
        short, short_backward = chain(self.shortcut, x, run)
        return main + short, lambda dy: main_backward(dy) + short_backward(dy)


@dataclass(eq=False)
class Concatenate(Layer):
    """y = [layers(x), shortcut(x)], where both branches end in (batch, features)."""

    layers: list[Layer]
    shortcut: list[Layer]

    def build(self, shape: Shape, scope: Scope) -> Shape:
        main = build_chain(self.layers, shape, scope.child("layers"))
        short = build_chain(self.shortcut, shape, scope.child("shortcut"))
        if len(main) != 2 or len(short) != 2:
            raise ValueError("its layers and its shortcut must both give flat output")
        return (BATCH, main[1] + short[1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        main, main_backward = chain(self.layers, x, run)
        short, short_backward = chain(self.shortcut, x, run)
        split = main.shape[1]
        y = np.concatenate([main, short], axis=1)
        return y, lambda dy: main_backward(dy[:, :split]) + short_backward(dy[:, split:])
