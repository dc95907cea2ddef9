"""A classifier as a standard ONNX file, from resized pixels to calibrated probabilities."""

from imagerec.models.classifier import Classifier
from imagerec.onnx.layers import NetworkGraph


def to_onnx(classifier: Classifier, metadata: dict[str, str]) -> bytes:
    """The input `images` is float32 (batch, height, width, channels), from 0 to 255."""
    network = classifier.network
    graph = NetworkGraph(network)
    logits = graph.logits(classifier.flip)
    probabilities = classifier.head.to_onnx(graph, logits)
    shapes = network.example_shape, network.output_shape[1:]
    return graph.model(probabilities, "probabilities", shapes, metadata)
