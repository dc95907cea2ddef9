"""Layers made of other layers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from imagerec.backend import Array
from imagerec.nn.layer import BATCH, Backward, Layer, Run
from imagerec.nn.parameters import Scope, Shape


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
        for branch in ("layers", "shortcut"):
            yield from walk(getattr(layer, branch, []), f"{prefix}{index}.{branch}.")


@dataclass(eq=False)
class Frozen(Layer):
    """Layers that training leaves as they are, and that always act as they do in prediction."""

    layers: list[Layer]

    def build(self, shape: Shape, scope: Scope) -> Shape:
        return build_chain(self.layers, shape, scope.child("layers", frozen=True))

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        # Only a pass that goes back to the pixels needs this layer's backward function.
        return chain(self.layers, x, Run(gradient=None if run.first_trained else run.gradient))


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
