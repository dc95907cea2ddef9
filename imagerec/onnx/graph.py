"""Collects ONNX nodes and the constants that they take."""

from typing import Any

import onnx
from onnx import TensorProto, helper, numpy_helper

from imagerec.nn.dense import Dense
from imagerec.nn.parameters import Parameter
from imagerec.runtime.backend import Array, xp

Operand = str | float | list[int] | Array | Parameter


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, TensorProto] = {}

    def node(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        inputs, output = [self._name(one) for one in operands], f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def dense(self, layer: Dense, x: str) -> str:
        return self.node(
            "Add", self.node("MatMul", x, self.node("Transpose", layer.weight)), layer.bias
        )

    def columns(self, x: str, start: int, end: int) -> str:
        return self.node("Slice", x, [start], [end], [1])

    def _name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if isinstance(operand, Parameter):
            name, array = operand.name, operand.stored()
        else:
            dtype = xp.int64 if isinstance(operand, list) else xp.float32
            name, array = f"constant_{len(self.constants)}", xp.asarray(operand, dtype)
        if name not in self.constants:
            self.constants[name] = numpy_helper.from_array(array, name)
        return name
