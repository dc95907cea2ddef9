"""The generative layers that a classifier keeps whole, because no dense layer can replace them."""

import math

import numpy as np

from imagerec.nn.generative.draw import Draw
from imagerec.nn.generative.glimpse import CONTROLS
from imagerec.nn.generative.rbm_variants import SpikeSlabRbm, SubspaceRbm
from imagerec.nn.layer import Layer
from imagerec.nn.recurrent import Lstm
from imagerec.onnx.graph import Graph

_TRANSPOSED = (0, 1, 3, 2)


def features(graph: Graph, layer: Layer, x: str) -> str | None:
    """Translate the layer, or return None if it is not one of these."""
    if isinstance(layer, SpikeSlabRbm | SubspaceRbm):
        return _machine_features(graph, layer, x)
    return _draw_features(graph, layer, x) if isinstance(layer, Draw) else None


def _machine_features(graph: Graph, machine: SpikeSlabRbm | SubspaceRbm, x: str) -> str:
    node = graph.node
    a = node("MatMul", x, graph.transposed(machine.weight))
    if isinstance(machine, SpikeSlabRbm):
        drive = node(
            "Mul", a, node("Add", node("Div", a, 2 * machine.precision), machine.slab_mean)
        )
    else:
        units = node("Sub", node("Softplus", node("Add", a, machine.offsets)), math.log(2))
        drive = node("ReduceSum", node("Reshape", units, [0, machine.group, -1]), [1], keepdims=0)
    return node("Sigmoid", node("Add", drive, machine.hidden))


def _draw_features(graph: Graph, draw: Draw, x: str) -> str:
    """Unroll the steps, with each code at its mean."""
    node, codes = graph.node, []
    zero = node("Mul", graph.columns(x, 0, 1), 0.0)  # One for each image.
    rest, canvas = node("Tile", zero, [1, draw.units]), node("Add", zero, draw.background)
    encoder = decoder = (rest, rest)
    for _ in range(draw.steps):
        views = [x, node("Sub", x, node("Sigmoid", canvas))]
        if draw.window:
            window = _window(graph, draw, graph.dense(draw.reader, decoder[0]))
            views = [_read(graph, draw, view, *window) for view in views]
        encoder = _lstm(graph, draw.encoder, [*views, decoder[0]], *encoder)
        codes.append(graph.columns(graph.dense(draw.moments, encoder[0]), 0, draw.code))
        decoder = _lstm(graph, draw.decoder, codes[-1:], *decoder)
        stroke = graph.dense(draw.writer, decoder[0])
        canvas = node("Add", canvas, _write(graph, draw, stroke) if draw.window else stroke)
    return node("Concat", *codes, axis=1)


def _lstm(graph: Graph, lstm: Lstm, inputs: list[str], hidden: str, cell: str) -> tuple[str, str]:
    node, units = graph.node, lstm.units
    sums = graph.dense(lstm.gates, node("Concat", *inputs, hidden, axis=1))
    input_gate, forget_gate, output_gate, candidate = (
        node("Sigmoid" if n < 3 else "Tanh", graph.columns(sums, n * units, (n + 1) * units))
        for n in range(4)
    )
    cell = node("Add", node("Mul", forget_gate, cell), node("Mul", input_gate, candidate))
    return node("Mul", output_gate, node("Tanh", cell)), cell


def _window(graph: Graph, draw: Draw, controls: str) -> tuple[str, str, str]:
    """Return the two filter banks, (batch, 1, filters, pixels), and the intensity."""
    node, whole = graph.node, max(draw.height, draw.width) / draw.window
    y, x, *logarithms = (
        node("Reshape", graph.columns(controls, n, n + 1), [0, 1, 1, 1]) for n in range(CONTROLS)
    )
    stride, variance, intensity = (node("Exp", one) for one in logarithms)
    offsets = node("Mul", stride, whole * (np.arange(draw.window)[:, None] - (draw.window - 1) / 2))

    def bank(centre: str, side: int) -> str:
        positions = node("Add", node("Mul", node("Add", centre, 1.0), side / 2), offsets)
        distances = node("Sub", np.arange(0.5, side), positions)
        spread = node("Mul", variance, -(whole**2) / 2)
        return node("Softmax", node("Div", node("Mul", distances, distances), spread), axis=3)

    return bank(y, draw.height), bank(x, draw.width), intensity


def _read(graph: Graph, draw: Draw, rows: str, down: str, across: str, intensity: str) -> str:
    node = graph.node
    planes = node(
        "Transpose", node("Reshape", rows, [0, draw.height, draw.width, -1]), perm=(0, 3, 1, 2)
    )
    patch = node(
        "MatMul", node("MatMul", down, planes), node("Transpose", across, perm=_TRANSPOSED)
    )
    return node("Flatten", node("Mul", patch, intensity))


def _write(graph: Graph, draw: Draw, stroke: str) -> str:
    node, size = graph.node, draw.writer.units - CONTROLS
    down, across, intensity = _window(graph, draw, graph.columns(stroke, size, size + CONTROLS))
    patch = node("Reshape", graph.columns(stroke, 0, size), [0, -1, draw.window, draw.window])
    paint = node("MatMul", node("MatMul", node("Transpose", down, perm=_TRANSPOSED), patch), across)
    paint = node("Div", node("Mul", paint, draw.gain), intensity)
    return node("Flatten", node("Transpose", paint, perm=(0, 2, 3, 1)))
