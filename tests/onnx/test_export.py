import numpy as np
import onnx
import pytest
from gradients import random_network
from hypothesis import given
from hypothesis import strategies as st
from networks import IMAGE, NETWORKS
from numpy.testing import assert_allclose
from references import onnx_probabilities

from imagerec.models.classifier import Classifier
from imagerec.models.export import to_onnx
from imagerec.models.heads.single_label import SingleLabel
from imagerec.nn.activations import Relu
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.network import Network
from imagerec.nn.normalisation import BatchNorm, Standardise
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool


def check_export(layers, shape, batch=5, classes=3):
    def fresh():
        return [*parse(describe(layers)), Flatten(), Dense(classes)]

    network = Network(fresh(), shape)
    network.load(random_network(fresh(), shape).arrays())
    classifier = Classifier(network, SingleLabel(list("abcde"[:classes]), 5), flip=True)
    images = np.random.default_rng(0).standard_normal((batch, *shape), np.float32)
    expected = classifier.head.probabilities(classifier.logits(images))
    model = onnx.load_from_string(to_onnx(classifier, {}))
    assert_allclose(onnx_probabilities(model, images), expected, atol=2e-5)


@pytest.mark.parametrize("name", NETWORKS)
def test_every_layer_exports_with_flip_and_temperature(name):
    check_export(NETWORKS[name], IMAGE)


@given(st.data())
def test_sizes_of_one_and_sizes_that_coincide(data):
    """OpenCV guesses at the axis of a broadcast from the sizes."""
    height, width, channels, batch, classes, size, stride = (
        data.draw(st.integers(1, 3)) for _ in range(7)
    )
    pool = data.draw(st.sampled_from([MaxPool, AveragePool]))(size, stride, size // 2)
    convolution = [Planes(), Conv(channels, 3, stride), BatchNorm(), Relu(), pool]
    start = data.draw(st.sampled_from([[Flatten()], convolution, [*convolution, GlobalPool()]]))
    layers = [Standardise(), *start, Flatten(), Dense(channels), BatchNorm()]
    check_export(layers, (height, width, data.draw(st.sampled_from([1, 3]))), batch, classes + 1)
