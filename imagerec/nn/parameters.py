"""The named arrays of a network, and the scope in which layers declare them."""

import copy
import math
from collections.abc import Callable, Iterable
from enum import IntEnum

import numpy as np
from xxhash import xxh3_64

from imagerec.runtime.backend import Array, Random

Shape = tuple[int, ...]
Initialiser = Callable[[Random, Shape], Array]


class Role(IntEnum):
    """What updates a parameter. The flat vector holds the roles in this order."""

    FILTER = 0  # Convolution kernels, which Muon can take over.
    WEIGHT = 1
    OFFSET = 2  # Biases and gains, which are spared weight decay.
    STATISTIC = 3  # Running averages. Their place in a gradient carries the batch's value.
    STATE = 4  # Persistent chains. Their place in a gradient carries their change.
    FROZEN = 5  # Fitted or loaded once, and kept outside the flat vector.


class Parameter:
    """One array of a network. `stored_axes` transposes it to the conventional axis order."""

    value: Array
    span: slice  # Its place in the flat vector.
    rate_share = 1.0  # Multiplies the learning rate.
    is_quantised = False  # If so it is frozen and int8, whatever the type of the flat vector.

    def __init__(
        self, name: str, shape: Shape, role: Role, initialise: Initialiser, stored_axes: Shape
    ) -> None:
        self.name, self.shape, self.role = name, shape, role
        self.initialise = initialise
        self.stored_axes = stored_axes
        self.stored_shape = tuple(shape[axis] for axis in stored_axes)
        self.size = math.prod(shape)

    def stored(self) -> Array:
        return self.value.transpose(self.stored_axes)

    def from_stored(self, stored: Array) -> Array:
        return stored.transpose([self.stored_axes.index(axis) for axis in range(stored.ndim)])


class Scope:
    """A layer's place in the network's tree, which gives its parameters their names."""

    def __init__(self) -> None:
        self.prefix, self.frozen = "", False
        # Shared by the whole tree: its parameters, and the shape of each layer's output.
        self.declared: list[Parameter] = []
        self.outputs: dict[object, Shape] = {}

    def child(self, name: object, frozen: bool = False) -> Scope:
        child = copy.copy(self)
        child.prefix, child.frozen = f"{self.prefix}{name}.", self.frozen or frozen
        return child

    def parameter(
        self, name: str, shape: Shape, role: Role, initialise: Initialiser, stored_axes: Shape = ()
    ) -> Parameter:
        role = Role.FROZEN if self.frozen else role
        stored_axes = stored_axes or tuple(range(len(shape)))
        self.declared.append(Parameter(self.prefix + name, shape, role, initialise, stored_axes))
        return self.declared[-1]


def fingerprint(parameters: Iterable[Parameter]) -> str:
    """Return a hash of the parameters' values."""
    digest = xxh3_64()
    for parameter in parameters:
        digest.update(parameter.value.data)
    return digest.hexdigest()


def zeros(_: Random, shape: Shape) -> Array:
    return np.zeros(shape)


def ones(_: Random, shape: Shape) -> Array:
    return np.ones(shape)


def fixed(value: Array) -> Initialiser:
    return lambda _, __: value


def scaled_normal(random: Random, shape: Shape) -> Array:
    """Draw from N(0, 1 / (3 · fan-in)), for weights whose last axis is the output."""
    return random.standard_normal(shape, np.float32) / math.sqrt(3 * math.prod(shape[:-1]))


def small_normal(random: Random, shape: Shape) -> Array:
    return 0.01 * random.standard_normal(shape, np.float32)


def near_identity(random: Random, shape: Shape) -> Array:
    """Draw (height, width, in, out) filters whose first outputs copy the inputs."""
    filters = scaled_normal(random, shape)
    height, width, inputs, outputs = shape
    copied = min(inputs, outputs)
    filters[..., :copied] = 0
    filters[height // 2, width // 2, :, :copied] = np.eye(inputs, copied)
    return filters
