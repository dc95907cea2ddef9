"""Layers to and from plain data, as checkpoints and TOML files hold them."""

import dataclasses
import re
from typing import Any

from imagerec.errors import suggestion
from imagerec.nn.activations import Dropout, Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import Attention, ClassToken, Tokens
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.normalisation import BatchNorm, LayerNorm, Standardise
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool

Description = dict[str, Any]


def type_name(kind: type[Layer]) -> str:
    """Return 'max_pool' for MaxPool."""
    return re.sub(r"(?<=.)(?=[A-Z])", "_", kind.__name__).lower()


_KINDS: list[type[Layer]] = [
    *(Dense, Conv, Attention),
    *(Relu, Gelu, Sigmoid, Tanh, Dropout),
    *(MaxPool, AveragePool, GlobalPool),
    *(Standardise, BatchNorm, LayerNorm),
    *(Planes, Flatten, Tokens, ClassToken),
    *(Frozen, Residual),
]
LAYER_TYPES: dict[str, Any] = {type_name(kind): kind for kind in _KINDS}


def describe(layers: list[Layer]) -> list[Description]:
    """Spell out every field, so that the description outlasts a change of defaults."""
    descriptions = []
    for layer in layers:
        name = type_name(type(layer))
        description: Description = {"type": name}
        for field in dataclasses.fields(LAYER_TYPES[name]):
            value = getattr(layer, field.name)
            description[field.name] = describe(value) if isinstance(value, list) else value
        descriptions.append(description)
    return descriptions


def parse(descriptions: object) -> list[Layer]:
    """Make the described layers, or raise a ValueError that names the fault."""
    if not isinstance(descriptions, list | tuple):
        raise ValueError("layers must be a list of tables")
    layers = []
    for index, description in enumerate(descriptions):
        try:
            layers.append(_parse_layer(description))
        except ValueError as error:
            raise ValueError(f"layer {index}: {error}") from None
    return layers


def _parse_layer(description: object) -> Layer:
    if not isinstance(description, dict) or "type" not in description:
        raise ValueError('it must be a table with a type, such as { type = "relu" }')
    values = dict(description)
    name = str(values.pop("type"))
    if name not in LAYER_TYPES:
        raise ValueError(f"unknown type '{name}'. {suggestion(name, LAYER_TYPES)}")
    fields = {field.name: field for field in dataclasses.fields(LAYER_TYPES[name])}
    for key, value in values.items():
        if key not in fields:
            raise ValueError(f"{name} has no '{key}'. {suggestion(key, ['type', *fields])}")
        values[key] = _parse_value(key, value, fields[key].type)
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{name} needs '{key}'")
    layer: Layer = LAYER_TYPES[name](**values)
    return layer


def _parse_value(key: str, value: Any, annotation: Any) -> Any:
    if annotation == list[Layer]:
        return parse(value)
    accepted = int | float if annotation is float else annotation
    if not isinstance(value, accepted) or isinstance(value, bool) != (annotation is bool):
        raise ValueError(f"{key} cannot be {value!r}")
    least = 0 if key == "padding" or annotation is float else 1
    if type(value) is int and value < least:
        raise ValueError(f"{key} must be at least {least}")
    return value
