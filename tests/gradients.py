"""A float64 gradient check along a random direction, with a random upstream gradient."""

import numpy as np

from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.nn.parameters import Role


def random_network(layers, shape, seed=0):
    """Build a float64 network in which no parameter has a special value such as 0 or 1."""
    random = np.random.default_rng(seed)
    network = Network(layers, shape)
    for layer in layers:
        layer.mean_image = np.full(shape[-1], 0.5)  # Generative layers start from this.
    network.initialise(random, np.float64)
    for parameter in network.parameters:
        is_positive = parameter.name.endswith(("running_var", "deviation"))
        parameter.value[...] = random.uniform(0.5 if is_positive else -1, 1, parameter.shape)
        if parameter.is_quantised:
            parameter.value[...] = random.integers(-2, 3, parameter.shape)
    return network


def assert_slope(loss, array, gradient, random):
    """Compare `gradient` with the change in `loss()` as `array` moves."""
    direction, step, start = random.standard_normal(array.shape), 1e-6, array.copy()
    losses = []
    for sign in (1, -1):
        array[...] = start + sign * step * direction
        losses.append(loss())
    array[...] = start
    slope = (losses[0] - losses[1]) / (2 * step)
    np.testing.assert_allclose(np.vdot(gradient, direction), slope, rtol=2e-5, atol=1e-6)


def check_parameters(network, loss, gradient, random):
    for parameter in network.trained:
        if parameter.role < Role.STATISTIC:
            assert_slope(loss, parameter.value, gradient[parameter.span], random)


def check_gradients(layers, shape, batch=3, training=True):
    network, random = random_network(layers, shape), np.random.default_rng(1)
    x, gradient = random.standard_normal((batch, *shape)), np.zeros(network.size)
    original = x.copy()
    y, backward = network(x, Run(training=training, gradient=gradient, key=(7,)))
    assert y.shape == tuple(batch if size == -1 else size for size in network.output_shape)
    upstream = random.standard_normal(y.shape)
    dx = backward(kept := upstream.copy())
    assert (x == original).all(), "a layer changed its input"
    assert (kept == upstream).all(), "a layer changed the gradient that it was given"

    def loss():
        return np.vdot(network(x, Run(training=training, key=(7,)))[0], upstream)

    assert_slope(loss, x, dx, random)
    check_parameters(network, loss, gradient, random)
