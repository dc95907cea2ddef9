"""Layers to and from plain data, as checkpoints and TOML files hold them."""

import dataclasses
import pkgutil
from typing import Any

from imagerec.errors import suggestion
from imagerec.nn.layer import Layer

Description = dict[str, Any]

# The keys are part of the checkpoint format and never change; a class may be renamed or moved.
# Modules are imported on need, so that a prediction loads only the layers that its network has.
LAYER_TYPES = {
    "relu": "activations:Relu",
    "gelu": "activations:Gelu",
    "sigmoid": "activations:Sigmoid",
    "tanh": "activations:Tanh",
    "dropout": "activations:Dropout",
    "tokens": "attention:Tokens",
    "class_token": "attention:ClassToken",
    "token_pool": "attention:TokenPool",
    "attention": "attention:Attention",
    "frozen": "combinators:Frozen",
    "residual": "combinators:Residual",
    "slowed": "combinators:Slowed",
    "concatenate": "combinators:Concatenate",
    "conv": "convolution:Conv",
    "dense": "dense:Dense",
    "quantised_dense": "quantised:QuantisedDense",
    "quantised_conv": "quantised:QuantisedConv",
    "planes": "layout:Planes",
    "flatten": "layout:Flatten",
    "standardise": "normalisation:Standardise",
    "batch_norm": "normalisation:BatchNorm",
    "layer_norm": "normalisation:LayerNorm",
    "max_pool": "pooling:MaxPool",
    "average_pool": "pooling:AveragePool",
    "global_pool": "pooling:GlobalPool",
    "autoencoder": "generative.autoencoders:Autoencoder",
    "vae": "generative.autoencoders:Vae",
    "draw": "generative.draw:Draw",
    "rbm": "generative.rbm:Rbm",
    "gaussian_rbm": "generative.rbm_variants:GaussianRbm",
    "spike_slab_rbm": "generative.rbm_variants:SpikeSlabRbm",
    "subspace_rbm": "generative.rbm_variants:SubspaceRbm",
    "dbn": "generative.stacks:Dbn",
    "dbm": "generative.stacks:Dbm",
}
_TYPE_NAMES = {f"imagerec.nn.{place}": name for name, place in LAYER_TYPES.items()}


def type_name(kind: type[Layer]) -> str:
    """Return the name under which files hold this kind of layer."""
    return _TYPE_NAMES[f"{kind.__module__}:{kind.__name__}"]


def _class_of(name: str) -> Any:
    return pkgutil.resolve_name(f"imagerec.nn.{LAYER_TYPES[name]}")


def describe(layers: list[Layer]) -> list[Description]:
    """Spell out every field, so that the description outlasts a change of defaults."""
    descriptions = []
    for layer in layers:
        name = type_name(type(layer))
        description: Description = {"type": name}
        for field in dataclasses.fields(_class_of(name)):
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
    fields = {field.name: field for field in dataclasses.fields(_class_of(name))}
    for key, value in values.items():
        if key not in fields:
            raise ValueError(f"{name} has no '{key}'. {suggestion(key, ['type', *fields])}")
        values[key] = _parse_value(key, value, fields[key].type)
    for key, field in fields.items():
        if key not in values and field.default is field.default_factory is dataclasses.MISSING:
            raise ValueError(f"{name} needs '{key}'")
    layer: Layer = _class_of(name)(**values)
    return layer


def _parse_value(key: str, value: Any, annotation: Any) -> Any:
    if annotation == list[Layer]:
        return parse(value)
    if annotation == tuple[int, ...]:
        return tuple(_parse_value(key, one, int) for one in value)
    accepted = int | float if annotation is float else annotation
    if not isinstance(value, accepted) or isinstance(value, bool) != (annotation is bool):
        raise ValueError(f"{key} cannot be {value!r}")
    least = 0 if key in ("padding", "chains", "window") or annotation is float else 1
    if type(value) is int and value < least:
        raise ValueError(f"{key} must be at least {least}")
    return value
