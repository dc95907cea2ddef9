"""The messages of an ONNX file, as protocol buffers. The field numbers are those of onnx.proto.

The package `onnx` writes the same messages, but it takes longer to import (0.4 s) than a prediction
takes in all. The tests read our files with it.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from imagerec.runtime.backend import Array

IR_VERSION = 8
_ELEMENT_TYPES = {"float32": 1, "int8": 3, "int64": 7}
FLOAT = _ELEMENT_TYPES["float32"]

Attribute = float | Sequence[int]
_Value = float | str | bytes


def tensor(name: str, array: Array) -> bytes:
    data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return _message({1: list(array.shape), 2: _ELEMENT_TYPES[array.dtype.name], 8: name, 9: data})


def node(
    operator: str, inputs: list[str], outputs: list[str], attributes: Mapping[str, Attribute]
) -> bytes:
    """An operator outside the standard has its domain before it, as in `com.microsoft.Gelu`."""
    domain, _, name = operator.rpartition(".")
    encoded = [_attribute(*item) for item in attributes.items()]
    return _message({1: inputs, 2: outputs, 4: name, 5: encoded, 7: domain})


def port(name: str, example_shape: Sequence[int]) -> bytes:
    """Describe an input or an output: a float32 batch of any size."""
    sizes = [_message({2: "batch"}), *(_message({1: size}) for size in example_shape)]
    tensor_type = _message({1: FLOAT, 2: _message({1: sizes})})
    return _message({1: name, 2: _message({1: tensor_type})})


def graph(
    nodes: list[bytes], constants: Iterable[bytes], source: bytes, results: list[bytes]
) -> bytes:
    return _message({1: nodes, 2: "imagerec", 5: list(constants), 11: source, 12: results})


def model(graph: bytes, opsets: Mapping[str, int], metadata: Mapping[str, str]) -> bytes:
    versions = [_message({1: domain, 2: version}) for domain, version in opsets.items()]
    entries = [_message({1: key, 2: value}) for key, value in metadata.items()]
    return _message({1: IR_VERSION, 2: "imagerec", 7: graph, 8: versions, 14: entries})


def _attribute(name: str, value: Attribute) -> bytes:
    """Field 20 says which of the fields holds the value."""
    if isinstance(value, Sequence):
        return _message({1: name, 8: list(value), 20: 7})
    if isinstance(value, float):
        return _message({1: name, 2: value, 20: 1})
    return _message({1: name, 3: value, 20: 2})


def _message(fields: Mapping[int, _Value | list[Any]]) -> bytes:
    """Write each value after its field's number and its wire type. A list repeats the field."""
    parts = []
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                parts += [_varint(number << 3), _varint(value)]
            elif isinstance(value, float):
                parts += [_varint(number << 3 | 5), struct.pack("<f", value)]
            else:
                data = value.encode() if isinstance(value, str) else value
                parts += [_varint(number << 3 | 2), _varint(len(data)), data]
    return b"".join(parts)


def _varint(number: int) -> bytes:
    """Write seven bits to a byte, lowest first. The eighth bit says that more bytes follow."""
    number %= 1 << 64  # Two's complement.
    digits = bytearray()
    while number > 127:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
