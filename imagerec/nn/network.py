"""A list of layers, built for one input shape, with its parameters in one flat vector."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from imagerec.nn.combinators import Frozen, build_chain, chain, walk
from imagerec.nn.layer import BATCH, Backward, Layer, Run
from imagerec.nn.parameters import Parameter, Role, Scope, Shape
from imagerec.runtime.backend import Array, Random


class Network:
    """Building declares the parameters. They have values after `initialise` or `load`."""

    values: Array

    def __init__(self, layers: list[Layer], example_shape: Shape) -> None:
        self.layers, self.example_shape = layers, example_shape
        scope = Scope()
        self.output_shape = build_chain(layers, (BATCH, *example_shape), scope)
        self.parameters, self.outputs = scope.declared, scope.outputs
        trained = [parameter for parameter in self.parameters if parameter.role != Role.FROZEN]
        self.first_trained = layers[int(trained[0].name.split(".")[0])] if trained else None
        self.trained = sorted(trained, key=lambda parameter: parameter.role)
        self.size = 0
        for parameter in self.trained:
            parameter.span = slice(self.size, self.size + parameter.size)
            self.size += parameter.size

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return chain(self.layers, x, run)

    @property
    def stem(self) -> list[Layer]:
        """The frozen start of the network, whose output for an image never changes."""
        return self.layers[:1] if isinstance(self.layers[0], Frozen) else []

    @property
    def stem_layers(self) -> list[Layer]:
        return self.layers[0].layers if isinstance(self.layers[0], Frozen) else []

    @property
    def stem_shape(self) -> Shape:
        """The shape of what the body takes."""
        return self.outputs[self.stem[0]] if self.stem else (BATCH, *self.example_shape)

    @property
    def body(self) -> list[Layer]:
        return self.layers[len(self.stem) :]

    @property
    def activations(self) -> int:
        """The number of values that all layers together put out for one example."""
        return self.activations_of(self.layers)

    def activations_of(self, layers: list[Layer]) -> int:
        return sum(abs(math.prod(self.outputs[layer])) for _, layer in walk(layers))

    def initialise(self, random: Random, dtype: Any = np.float32) -> None:
        """Draw fresh values. Frozen parameters keep any that they have."""
        self._allocate(dtype)
        for parameter in self.parameters:
            if parameter.role != Role.FROZEN or not hasattr(parameter, "value"):
                self._set(parameter, parameter.initialise(random, parameter.shape))

    def arrays(self) -> dict[str, Array]:
        """Return every parameter by name, in conventional axis order."""
        return {parameter.name: parameter.stored() for parameter in self.parameters}

    def load(self, arrays: Mapping[str, Array]) -> None:
        """Take the values that `arrays` gave. All shapes are checked before any is allocated."""
        for parameter in self.parameters:
            name, expected = parameter.name, parameter.stored_shape
            if name not in arrays:
                raise ValueError(f"the array {name} is missing")
            if arrays[name].shape != expected:
                raise ValueError(f"the array {name} has shape {arrays[name].shape}, not {expected}")
        self._allocate(np.float32)
        for parameter in self.parameters:
            self._set(parameter, parameter.from_stored(arrays[parameter.name]))

    def _allocate(self, dtype: Any) -> None:
        if not hasattr(self, "values"):
            self.values = np.zeros(self.size, dtype)

    def _set(self, parameter: Parameter, value: Array) -> None:
        if parameter.role == Role.FROZEN:
            dtype = np.int8 if parameter.is_quantised else self.values.dtype
            parameter.value = np.ascontiguousarray(value, dtype)
        else:
            parameter.value = self.values[parameter.span].reshape(parameter.shape)
            parameter.value[...] = value
