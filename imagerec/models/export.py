"""A classifier as a standard ONNX file, from resized pixels to calibrated probabilities."""

from functools import partial, reduce

from imagerec.data.augment import Symmetry
from imagerec.models.classifier import Classifier
from imagerec.nn.layer import BATCH
from imagerec.nn.parameters import Shape
from imagerec.onnx.graph import INPUT
from imagerec.onnx.layers import NetworkGraph


def to_onnx(classifier: Classifier, metadata: dict[str, str], unfamiliar: bool = False) -> bytes:
    """The input `images` is float32 (batch, height, width, channels), from 0 to 255.

    With `unfamiliar`, a second output is 1 for an image unlike the training images, and else 0.
    """
    network = classifier.network
    graph, shape = NetworkGraph(network), (BATCH, *network.example_shape)

    def mean(views: list[str]) -> str:
        total = reduce(partial(graph.node, "Add"), views)
        return graph.node("Mul", total, 1 / len(views)) if len(views) > 1 else total

    # The summary describes what a frozen backbone gives, or else what the last layer takes.
    split = -len(network.body) if classifier.has_frozen_backbone else -1
    early, late = network.layers[:split], network.layers[split:]
    features = [
        graph.chain(early, _view(graph, one, shape), shape) for one in classifier.symmetries
    ]
    middle = network.outputs[early[-1]] if early else shape
    logits = mean([graph.chain(late, x, middle) for x in features])
    outputs = {"probabilities": (classifier.head.to_onnx(graph, logits), network.output_shape[1:])}
    if unfamiliar and (summary := classifier.familiarity):
        flags = summary.to_onnx(graph, mean(features), INPUT, network.example_shape)
        outputs["unfamiliar"] = flags, (1,)
    return graph.model(network.example_shape, outputs, metadata)


def _view(graph: NetworkGraph, symmetry: Symmetry, shape: Shape) -> str:
    """Reverse an axis with Gather, since OpenCV cannot load a Slice that steps backwards."""
    x = graph.node("Transpose", INPUT, perm=(0, 2, 1, 3)) if symmetry.transposes else INPUT
    for axis, reverses in ((1, symmetry.reverses_rows), (2, symmetry.reverses_columns)):
        if reverses:
            x = graph.node("Gather", x, list(reversed(range(shape[axis]))), axis=axis)
    return x
