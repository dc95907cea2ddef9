import numpy as np
import pytest
from gradients import random_network
from networks import IMAGE, NETWORKS
from numpy.testing import assert_allclose
from references import onnx_probabilities

from imagerec.models.classifier import Classifier
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.onnx.classifier import to_onnx


@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_exports_with_flip_and_temperature(name):
    def layers():
        return [*parse(describe(NETWORKS[name])), Flatten(), Dense(3)]

    network = Network(layers(), IMAGE)
    network.load(random_network(layers(), IMAGE).arrays())
    classifier = Classifier(network, list("abc"), flip=True, temperature=5)
    images = np.random.default_rng(0).standard_normal((5, *IMAGE), np.float32)
    expected = np.exp(classifier.log_probabilities(classifier.logits(images)))
    assert_allclose(onnx_probabilities(to_onnx(classifier, {}), images), expected, atol=1e-5)
