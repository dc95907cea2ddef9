import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from gradients import random_network
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from networks import IMAGE, NETWORKS
from numpy.testing import assert_allclose, assert_array_equal

from imagerec.nn.combinators import Frozen
from imagerec.nn.description import describe, parse
from imagerec.nn.layer import Run
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.nn.quantised import QuantisedDense, quantise
from imagerec.onnx.engine import Engine, import_runtime

WEIGHTS = arrays("f4", array_shapes(min_dims=2, max_dims=2), elements=st.floats(-9, 9, width=32))


def stem(name):
    return random_float32([Frozen(NETWORKS[name], engine=True)])


def random_float32(layers):
    network = Network(parse(describe(layers)), IMAGE)
    network.load(random_network(parse(describe(layers)), IMAGE).arrays())
    return network


@pytest.mark.parametrize("name", NETWORKS)
def test_the_engine_agrees_with_numpy(name, random):
    network, images = stem(name), random.standard_normal((3, *IMAGE), np.float32)
    expected = network(images, Run())[0]
    share = 0.03 if "quantised" in name else 1e-4
    assert_allclose(Engine(network)(images), expected, atol=share * np.abs(expected).max())


def test_an_answer_depends_on_neither_batch_nor_threads(random):
    engine = Engine(stem("quantised dense"))
    images = random.integers(0, 256, (24, *IMAGE), np.uint8)
    images[::2] //= 50
    with ThreadPoolExecutor(4) as threads:
        apart = np.concatenate(list(threads.map(engine, images[:, None].astype(np.float32))))
    assert_array_equal(engine(images), apart)
    assert engine(images[:0]).shape == (0, 2)


def test_telemetry_is_off_before_the_runtime_is_imported(monkeypatch):
    import_runtime()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    monkeypatch.setattr("importlib.import_module", lambda _: os.getenv("ORT_DISABLE_TELEMETRY"))
    assert import_runtime() == "1"


def test_the_largest_products_are_exact(random):
    """Inputs of 255 against the largest weights would saturate on a CPU without VNNI."""
    network = random_float32([Frozen([Flatten(), QuantisedDense(64)])])
    layer = network.stem_layers[-1]
    weight = random.choice([-1, 1], layer.weight.shape).astype(np.float32)
    layer.weight.value, layer.scale.value = quantise(weight)
    images = np.full((1, *IMAGE), 255, np.uint8)
    assert_allclose(Engine(network)(images), network(images, Run())[0], atol=0.01)


@given(WEIGHTS)
def test_quantised_weights_are_close_and_cannot_overflow(weight):
    integers, scale = quantise(weight)
    assert integers.dtype == np.int8
    assert (np.abs(integers * scale - weight) <= np.abs(weight).max(axis=0) / 126 + 1e-30).all()
    assert np.abs(integers[:-1:2].astype(int) + integers[1::2]).max(initial=0) * 255 < 2**15


def test_quantised_dense_values():
    network = Network([QuantisedDense(2)], (3,))
    weight, scale, bias = np.int8([[1, 0], [2, -100], [3, 0]]), np.r_[1, 0.5], np.r_[10, 20]
    network.load({"0.weight": weight, "0.scale": scale, "0.bias": bias})
    assert network(np.array([[1.0, 1, 2]]), Run())[0].tolist() == [[19, -30]]
    assert network.arrays()["0.weight"].dtype == np.int8
