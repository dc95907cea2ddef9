"""A classifier as a standard ONNX file, from resized pixels to calibrated probabilities."""

from functools import partial, reduce

from imagerec.data.augment import Symmetry
from imagerec.models.classifier import Classifier
from imagerec.nn.layer import BATCH
from imagerec.nn.parameters import Shape
from imagerec.onnx.graph import INPUT
from imagerec.onnx.layers import NetworkGraph


def to_onnx(classifier: Classifier, metadata: dict[str, str]) -> bytes:
    """The input `images` is float32 (batch, height, width, channels), from 0 to 255."""
    network = classifier.network
    graph = NetworkGraph(network)
    shape = (BATCH, *network.example_shape)
    views = (_view(graph, symmetry, shape) for symmetry in classifier.symmetries)
    logits = reduce(
        partial(graph.node, "Add"), (graph.chain(network.layers, x, shape) for x in views)
    )
    if classifier.view_count > 1:
        logits = graph.node("Mul", logits, 1 / classifier.view_count)
    probabilities = classifier.head.to_onnx(graph, logits)
    shapes = network.example_shape, network.output_shape[1:]
    return graph.model(probabilities, "probabilities", shapes, metadata)


def _view(graph: NetworkGraph, symmetry: Symmetry, shape: Shape) -> str:
    """Reverse an axis with Gather, since OpenCV cannot load a Slice that steps backwards."""
    x = graph.node("Transpose", INPUT, perm=(0, 2, 1, 3)) if symmetry.transposes else INPUT
    for axis, reverses in ((1, symmetry.reverses_rows), (2, symmetry.reverses_columns)):
        if reverses:
            x = graph.node("Gather", x, list(reversed(range(shape[axis]))), axis=axis)
    return x
