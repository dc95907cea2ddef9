import numpy as np
import pytest
from gradients import check_gradients, random_network
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import naive

from imagerec.nn import winograd
from imagerec.nn.convolution import Conv
from imagerec.nn.layer import Run
from imagerec.nn.layout import Planes

sides = st.integers(1, 21)


@given(sides, sides, st.integers(1, 5), st.integers(1, 3), st.integers(0, 2), st.integers(1, 3))
def test_any_kernel_stride_and_padding(height, width, size, stride, padding, batch):
    assume(min(height, width) + 2 * padding >= size)
    conv = Conv(3, size, stride, padding, bias=True)
    network = random_network([Planes(), conv], (height, width, 2))
    x = np.random.default_rng(0).standard_normal((batch, height, width, 2))
    expected = naive(x.transpose(1, 2, 0, 3), conv.weight.value, stride, padding)
    assert_allclose(network(x, Run())[0], expected + conv.offset.value, atol=1e-12)
    check_gradients([Planes(), Conv(3, size, stride, padding)], (height, width, 2), batch)


@given(sides, sides, st.integers(1, 3), st.integers(1, 8))
def test_winograd_matches_the_naive_loop(height, width, batch, longest_tile):
    random = np.random.default_rng(0)
    x, weight = random.normal(size=(height, width, batch, 2)), random.normal(size=(3, 3, 2, 3))
    assert_allclose(winograd.convolve(x, weight, longest_tile)[0], naive(x, weight), atol=1e-9)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(("shape", "batch"), [((17, 19), 1), ((7, 5), 9), ((67, 40), 1)])
def test_winograd_gradients(shape, batch, training, monkeypatch):
    monkeypatch.delattr(Conv, "_by_windows")
    check_gradients([Planes(), Conv(5, bias=True)], (*shape, 8), batch, training)


@pytest.mark.parametrize(("longest_tile", "tolerance"), [(6, 1e-5), (7, 5e-5), (8, 1e-4)])
def test_winograd_rounding_in_float32(longest_tile, tolerance):
    random = np.random.default_rng(0)
    x, weight = random.random((24, 24, 2, 32)), random.normal(size=(3, 3, 32, 8))
    y, _ = winograd.convolve(x.astype("f"), weight.astype("f"), longest_tile)
    expected = naive(x, weight)
    assert y.dtype == np.float32
    assert np.linalg.norm(y - expected) < tolerance * np.linalg.norm(expected)
