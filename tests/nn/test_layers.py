import json
import math
from dataclasses import dataclass

import numpy as np
import pytest
from gradients import check_gradients, random_network
from networks import IMAGE, NETWORKS
from numpy.testing import assert_allclose

from imagerec.nn.activations import Dropout, Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import Attention, ClassToken, Tokens
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.dense import Dense
from imagerec.nn.description import LAYER_TYPES, describe, parse
from imagerec.nn.layer import Layer, Run
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.network import Network
from imagerec.nn.normalisation import BatchNorm, LayerNorm, Standardise
from imagerec.nn.pooling import AveragePool, GlobalPool, MaxPool


def output(layers, x, **run):
    return random_network(layers, x.shape[1:])(x, Run(**run))[0]


@pytest.fixture
def x():
    return np.random.default_rng(3).standard_normal((4, *IMAGE))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_gradients(name, training):
    check_gradients(parse(describe(NETWORKS[name])), IMAGE, training=training)


def test_every_layer_type_has_a_gradient_check():
    checked = json.dumps([describe(layers) for layers in NETWORKS.values()])
    plain = [name for name, module in LAYER_TYPES.items() if "generative" not in module]
    assert [name for name in plain if f'"type": "{name}"' not in checked] == []


def test_the_checker_catches_a_wrong_gradient():
    @dataclass(eq=False)
    class Wrong(Layer):
        def __call__(self, x, run):
            return x**2, lambda dy: dy * 2.001 * x

    with pytest.raises(AssertionError):
        check_gradients([Wrong()], IMAGE)


def test_activation_values():
    x = np.array([[-1e4, -1.0, 0.0, 2.0, 1e4]])
    assert_allclose(output([Relu()], x), [[0, 0, 0, 2, 1e4]])
    assert_allclose(output([Sigmoid()], x), [[0, 0.268941, 0.5, 0.880797, 1]], atol=1e-6)
    assert_allclose(output([Tanh()], x), [[-1, -0.761594, 0, 0.964028, 1]], atol=1e-6)


def test_gelu_follows_the_error_function():
    x = np.r_[np.linspace(-12, 12, 70_001), -1e4, 1e4]
    exact = [value * (1 + math.erf(value / 2**0.5)) / 2 for value in x]
    assert_allclose(output([Gelu()], x[None])[0], exact, atol=3e-5)


def test_layer_norm_values(x):
    network = random_network([layer := LayerNorm()], IMAGE)
    normal = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
    assert_allclose(network(x, Run())[0], normal * layer.weight.value + layer.bias.value)


def test_token_values(x):
    network = random_network([Planes(), tokens := Tokens()], IMAGE)
    y, _ = network(x, Run())
    assert_allclose(
        y - tokens.embedding.value, np.pad(x.reshape(4, -1, 3), [(0, 0), (1, 0), (0, 0)])
    )
    assert (output([ClassToken()], y) == y[:, 0]).all()


def test_attention_values():
    x = np.random.default_rng(0).standard_normal((2, 5, 24)) * 20  # e to these scores overflows.
    queries, keys, values = np.moveaxis(x.reshape(2, 5, 3, 2, 4), 2, 0)
    scores = np.einsum("nqhd,nkhd->nqhk", queries, keys) / 2
    shares = np.exp(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
    expected = np.einsum("nqhk,nkhd->nqhd", shares, values).reshape(2, 5, 8)
    assert_allclose(output([Attention(2)], x), expected)


def test_dense_values_in_stored_order():
    network = Network([Dense(2)], (3,))
    network.load({"0.weight": np.array([[1, 2, 3], [0, -1, 0]]), "0.bias": np.array([10, 20])})
    assert network(np.array([[1.0, 1, 2]]), Run())[0].tolist() == [[19, 19]]


def test_dropout_keeps_the_mean_and_acts_only_in_training():
    ones = np.ones((100, 400))
    dropped = output([Dropout(0.25)], ones, training=True)
    assert_allclose(np.unique(dropped), [0, 4 / 3])
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert (output([Dropout(0.25)], ones) == 1).all()


def test_both_routes_flatten_in_one_order(x):
    assert (output([Planes(), Flatten()], x) == x.reshape(4, -1)).all()
    assert (output([Flatten()], x) == x.reshape(4, -1)).all()


def test_standardise_values():
    network = Network([Standardise()], (1, 1, 2))
    network.load({"0.mean": np.array([100, 0]), "0.deviation": np.array([50, 2])})
    y, _ = network(np.array([[[[0, 255]]]], np.uint8), Run())
    assert y.dtype == np.float32
    assert_allclose(y.ravel(), [-2, 127.5])


def test_batch_norm_values_and_statistics(x):
    layer = BatchNorm()
    network = random_network([layer], IMAGE)
    gradient = np.zeros(network.size)
    mean, variance = x.mean((0, 1, 2)), x.var((0, 1, 2))

    def expected(mean, variance):
        return (x - mean) / np.sqrt(variance + 1e-5) * layer.weight.value + layer.bias.value

    y, _ = network(x, Run(training=True, gradient=gradient, share=0.5))
    assert_allclose(y, expected(mean, variance))
    assert_allclose(gradient[layer.variance.span], variance / 2)
    assert_allclose(network(x, Run())[0], expected(layer.mean.value, layer.variance.value))


@pytest.mark.parametrize(
    ("size", "stride", "padding"), [(2, 2, 0), (3, 2, 1), (2, 3, 1), (1, 1, 0)]
)
def test_pooling_values(x, size, stride, padding):
    for pool, reduce, filler in ((MaxPool, np.max, -np.inf), (AveragePool, np.mean, 0)):
        y = output([Planes(), pool(size, stride, padding)], x)
        padded = np.pad(x, [(0, 0), *[(padding, padding)] * 2, (0, 0)], constant_values=filler)
        for i, j in np.ndindex(y.shape[:2]):
            window = padded[:, i * stride : i * stride + size, j * stride : j * stride + size]
            assert_allclose(y[i, j], reduce(window, axis=(1, 2)))


def test_max_pool_gives_a_tied_gradient_to_one_value():
    network = random_network([Planes(), MaxPool()], (2, 2, 1))
    y, backward = network(np.ones((1, 2, 2, 1)), Run(gradient=np.zeros(0)))
    assert backward(np.ones_like(y)).ravel().tolist() == [1, 0, 0, 0]


def test_global_pool_and_residual_values(x):
    assert_allclose(output([Planes(), GlobalPool()], x), x.mean((1, 2)))
    assert_allclose(output([Residual([Tanh()])], x), x + np.tanh(x))


def test_frozen_layers_are_outside_the_flat_vector_and_never_drop_out(x):
    assert Network(NETWORKS["frozen"], IMAGE).size == 5 * 2 + 2
    assert (output([Frozen([Dropout(0.5)])], x, training=True) == x).all()


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{"type": "cnov"}], "Did you mean 'conv'"),
        ([{"type": "conv"}], "needs 'channels'"),
        ([{"type": "conv", "chanels": 3}], "Did you mean 'channels'"),
        ([{"type": "conv", "channels": 0}], "at least 1"),
        ([{"type": "conv", "channels": "8"}], "cannot be '8'"),
        ([{"type": "dropout", "rate": 1}], "below 1"),
        (["relu"], "must be a table"),
        ([{"type": "conv", "channels": 3}], "takes planes input, but gets images"),
        ([{"type": "planes"}, {"type": "max_pool", "size": 9}], "layer 1 .* does not fit"),
    ],
)
def test_bad_descriptions_name_the_fault(layers, message):
    with pytest.raises(ValueError, match=message):
        Network(parse(layers), IMAGE)
