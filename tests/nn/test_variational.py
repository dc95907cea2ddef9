from types import SimpleNamespace

import numpy as np
import pytest
from gradients import check_gradients, check_parameters, random_network
from numpy.testing import assert_allclose

from imagerec.nn.activations import Sigmoid, Tanh, sigmoid
from imagerec.nn.dense import Dense
from imagerec.nn.generative.autoencoders import Autoencoder, Vae
from imagerec.nn.generative.draw import Draw
from imagerec.nn.generative.glimpse import Window
from imagerec.nn.generative.latent import draw_latent, pixel_nats
from imagerec.nn.layer import Run
from imagerec.nn.recurrent import Lstm

PIXELS = 3 * 4 * 2
MODELS = {
    "autoencoder": lambda: Autoencoder(
        [Dense(5), Tanh(), Dense(2)], [Dense(5), Tanh(), Dense(PIXELS), Sigmoid()]
    ),
    "vae": lambda: Vae([Dense(5), Tanh(), Dense(2)], [Dense(5), Tanh(), Dense(PIXELS)]),
    "draw": lambda: Draw(3, 4, units=3, code=2, steps=3, window=2),
    "draw without attention": lambda: Draw(3, 4, units=3, code=2, steps=3, window=0),
}


@pytest.mark.parametrize("name", MODELS)
def test_gradients_of_features_and_of_every_stages_loss(name, random):
    check_gradients([MODELS[name]()], (PIXELS,))
    network, x = random_network([layer := MODELS[name]()], (PIXELS,)), random.random((3, PIXELS))
    for loss, _ in layer.stages():
        loss(x, run := Run(gradient=np.zeros(network.size), key=(1,), share=0.5))
        # A greedy stage trains one pair of layers, and takes those below it as given.
        trained = [one for one in network.trained if run.gradient[one.span].any()]
        assert len(trained) >= 4
        assert name == "autoencoder" or len(trained) == len([p for p in network.trained if p.size])
        only = SimpleNamespace(trained=trained)
        check_parameters(only, lambda loss=loss: loss(x, Run(key=(1,))), 2 * run.gradient, random)


def test_autoencoder_loss_is_the_squared_error(random):
    random_network([layer := MODELS["autoencoder"]()], (PIXELS,))
    x = random.random((3, PIXELS))
    assert layer.stages()[-1][0](x, Run()) == pytest.approx(
        ((layer.reconstruct(x) - x) ** 2).sum() / 3
    )


def test_kl_term_against_sampling(random):
    mean, log_variance = np.array([0.7, -1.2]), np.array([-1.0, 0.5])
    z, divergence, _ = draw_latent(np.tile([*mean, *log_variance], (200_000, 1)), random)
    log_ratio = (z**2 - (z - mean) ** 2 / np.exp(log_variance) - log_variance).sum(1) / 2
    assert divergence[0] == pytest.approx(log_ratio.mean(), rel=0.01)


def test_pixel_nats_by_hand():
    nats = pixel_nats(np.array([[0, np.log(3), -500]]), np.array([[1.0, 0, 1]]))
    assert nats == pytest.approx(np.log(2) + np.log(4) + 500)


def test_importance_sampling_finds_the_likelihood_and_the_bound_lies_above(random):
    random_network([vae := MODELS["vae"]()], (PIXELS,))
    vae.layers[-1].weight.value[...] /= 10
    vae.layers[-1].bias.value[...] = 0.3
    x, z = (random.random((1, PIXELS)) > 0.5) * 1.0, np.linspace(-8, 8, 4001)
    means = vae.decode(z[:, None])
    density = np.where(x, means, 1 - means).prod(1) * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    exact = -np.log(np.trapezoid(density, z))
    estimates = vae.likelihood(None)(x.repeat(50, axis=0), random)
    assert estimates["nats_by_importance_sampling"].mean() == pytest.approx(exact, abs=0.03)
    assert estimates["nats_bound"].mean() > exact


def test_lstm_values_and_gradients(random):
    check_gradients([Lstm(2)], (7,))
    random_network([lstm := Lstm(2)], (7,))
    x = random.standard_normal((3, 7))
    i, f, o, g = np.hsplit(x[:, :5] @ lstm.gates.weight.value + lstm.gates.bias.value, 4)
    cell = sigmoid(f) * x[:, 5:] + sigmoid(i) * np.tanh(g)
    assert_allclose(lstm(x, Run())[0], np.hstack([sigmoid(o) * np.tanh(cell), cell]))


def test_a_sharp_window_crops_and_pastes(random):
    image = random.random((1, 1, 8, 8))
    # Centred on row 2 and column 6, with a stride of 1 pixel, almost no blur, and intensity 2.
    window = Window(np.array([[-0.5, 0.5, np.log(1 / 4), -8, np.log(2)]]), 2, 8, 8)
    patch, _ = window.read(image)
    assert_allclose(patch, 2 * image[..., 1:3, 5:7])
    assert_allclose(window.box(), [[1, 5, 3, 7]])
    expected = np.zeros_like(image)
    expected[..., 1:3, 5:7] = image[..., 1:3, 5:7]
    assert_allclose(window.write(patch)[0], expected, atol=1e-9)
