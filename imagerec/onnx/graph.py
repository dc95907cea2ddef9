"""Collects ONNX nodes and the constants that they take."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from imagerec.nn.dense import Dense
from imagerec.nn.parameters import Parameter, Shape
from imagerec.onnx import messages
from imagerec.onnx.messages import Attribute
from imagerec.runtime.backend import Array

INPUT = "images"

# The name of another node's output, or a constant. A list holds sizes or indices.
Operand = str | float | list[int] | Array | Parameter


class Graph:
    opsets: ClassVar = {"": 17}  # The first with LayerNormalization, for the widest support.

    def __init__(self) -> None:
        self._nodes: list[bytes] = []
        self._constants: dict[str, bytes] = {}

    def node(self, operator: str, *operands: Operand, **attributes: Attribute) -> str:
        """Add a node, and return the name of its output."""
        return self.outputs(1, operator, *operands, **attributes)[0]

    def outputs(
        self, count: int, operator: str, *operands: Operand, **attributes: Attribute
    ) -> list[str]:
        """Add a node that has several outputs, and return their names."""
        inputs = [self._name(one) for one in operands]
        outputs = [f"{operator}_{len(self._nodes)}_{number}" for number in range(count)]
        self._nodes.append(messages.node(operator, inputs, outputs, attributes))
        return outputs

    def dense(self, layer: Dense, x: str) -> str:
        return self.node("Add", self.node("MatMul", x, self.transposed(layer.weight)), layer.bias)

    def transposed(self, matrix: Parameter) -> str:
        """Matrices are stored as (outputs, inputs), and `MatMul` takes (inputs, outputs)."""
        return self.constant(matrix.stored().T, f"{matrix.name}.transposed")

    def columns(self, x: str, start: int, end: int, axis: int = 1) -> str:
        return self.node("Slice", x, [start], [end], [axis])

    def constant(self, array: Array, name: str) -> str:
        """Add the array, unless the graph already has it by this name."""
        if name not in self._constants:
            self._constants[name] = messages.tensor(name, array)
        return name

    def model(
        self, shape: Shape, outputs: Mapping[str, tuple[str, Shape]], metadata: Mapping[str, str]
    ) -> bytes:
        """Return a file. Each output has a name, a node and a shape. Shapes are for one image."""
        nodes, ports = [*self._nodes], []
        for name, (result, own_shape) in outputs.items():
            nodes.append(messages.node("Identity", [result], [name], {}))
            ports.append(messages.port(name, own_shape))
        graph = messages.graph(nodes, self._constants.values(), messages.port(INPUT, shape), ports)
        return messages.model(graph, self.opsets, metadata)

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Parameter):
            return self.constant(operand.stored(), operand.name)
        dtype = np.int64 if isinstance(operand, list) else np.float32
        return self.constant(np.asarray(operand, dtype), f"constant_{len(self._constants)}")
