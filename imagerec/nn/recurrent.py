"""One step of a recurrent network. Calls share the weights, and each has its own backward."""

from dataclasses import dataclass

import numpy as np

from imagerec.nn.activations import sigmoid
from imagerec.nn.dense import Dense
from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Scope, Shape
from imagerec.runtime.backend import Array


@dataclass(eq=False)
class Lstm(Layer):
    """[x, h, c] → [h', c'], side by side:  c' = f∘c + i∘g  and  h' = o∘tanh c'.

    The gates i, f, o and the candidate g come from one dense layer on [x, h].
    """

    units: int

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat")
        if shape[-1] < 2 * self.units:
            raise ValueError(f"its input must end in {2 * self.units} values of state")
        self.gates = Dense(4 * self.units)
        self.gates.build((BATCH, shape[-1] - self.units), scope)
        return (BATCH, 2 * self.units)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        units = self.units
        inputs, gates_backward = self.gates(x[:, :-units], run)
        gates, candidate = sigmoid(inputs[:, :-units]), np.tanh(inputs[:, -units:])
        input_gate, forget_gate = gates[:, :units], gates[:, units:-units]
        output_gate = gates[:, -units:]
        cell = forget_gate * x[:, -units:] + input_gate * candidate
        squashed = np.tanh(cell)

        def backward(dy: Array) -> Array:
            d_hidden = dy[:, :units]
            d_cell = dy[:, units:] + d_hidden * output_gate * (1 - squashed * squashed)
            d_gates = np.hstack([d_cell * candidate, d_cell * x[:, -units:], d_hidden * squashed])
            d_gates *= gates * (1 - gates)
            d_inputs = np.hstack([d_gates, d_cell * input_gate * (1 - candidate * candidate)])
            return np.hstack([gates_backward(d_inputs), d_cell * forget_gate])

        return np.hstack([output_gate * squashed, cell]), backward
