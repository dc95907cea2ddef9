import numpy as np
import pytest
from numpy.testing import assert_allclose

from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.nn.normalisation import BatchNorm


@pytest.mark.parametrize("mean", [0, 9, 100, 10_000])
@pytest.mark.parametrize("shape", [(256, 3), (64, 16, 16, 3)])
def test_batch_norm_is_accurate_in_float32_whatever_the_mean(random, shape, mean):
    network = Network([layer := BatchNorm()], shape[1:])
    network.initialise(random)
    x = (random.normal(size=shape) + np.array([mean, 0, -mean])).astype(np.float32)
    dy = random.normal(size=shape).astype(np.float32)
    y, backward = layer(x, run := Run(training=True, gradient=np.zeros_like(network.values)))
    dx = backward(dy)

    x, dy = (array.reshape(-1, 3).astype(np.float64) for array in (x, dy))
    deviation = np.sqrt(x.var(0) + 1e-5)
    normal = (x - x.mean(0)) / deviation
    assert y.dtype == dx.dtype == np.float32
    assert_allclose(y.reshape(-1, 3), normal, atol=1e-3)
    expected = (dy - dy.mean(0) - normal * (dy * normal).mean(0)) / deviation
    assert_allclose(dx.reshape(-1, 3), expected, atol=1e-3)
    assert_allclose(run.gradient[layer.weight.span], (dy * normal).sum(0), rtol=1e-3, atol=1e-2)
    assert_allclose(run.gradient[layer.mean.span], x.mean(0), rtol=1e-5, atol=1e-5)
    assert_allclose(run.gradient[layer.variance.span], x.var(0), rtol=1e-3)
