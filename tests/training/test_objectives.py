import math

import numpy as np
import pytest
from gradients import check_parameters, random_network
from numpy.testing import assert_allclose

from imagerec.models.components import whitening
from imagerec.models.heads.single_label import SoftmaxLoss
from imagerec.nn.activations import Tanh
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Run
from imagerec.nn.losses import cross_entropy
from imagerec.training.objectives import Classification, Consistency


def plain_loss(classes):
    return SoftmaxLoss(np.ones(classes), 0, False)


def test_cross_entropy_is_stable():
    loss, gradient = cross_entropy(np.array([[1e4, 0], [0, 0]], "f"), np.array([[0, 1], [1, 0]]))
    assert loss == pytest.approx((1e4 + math.log(2)) / 2)
    assert_allclose(gradient, [[0.5, -0.5], [-0.25, 0.25]])


@pytest.mark.parametrize("balance", [True, False])
def test_classification_value_and_gradient(random, balance):
    network = random_network([Dense(4), Tanh(), Dense(2)], (3,))
    x, labels = random.normal(size=(4, 3)), np.array([0, 0, 0, 1])
    softmax = SoftmaxLoss(np.bincount(labels), 0.2, balance)
    objective = Classification(network.layers, lambda rows, *_: x[rows], labels, softmax)
    gradient = np.zeros(network.size)
    run = Run(gradient=gradient, share=0.5, first_trained=network.first_trained)
    loss = objective(np.arange(4), 0, run)

    prior = np.array([0.75, 0.25] if balance else [0.5, 0.5])
    odds = np.exp(network(x, Run())[0]) * prior
    targets = 0.8 * np.eye(2)[labels] + 0.2 * prior
    assert loss == pytest.approx(-(targets * np.log(odds / odds.sum(1)[:, None])).sum() / 4)
    check_parameters(network, lambda: objective(np.arange(4), 0, Run()), 2 * gradient, random)


@pytest.mark.parametrize("width", [10, 200])  # Exact, and randomised.
def test_whitening_finds_the_leading_components(random, width):
    scales = np.r_[9, 5, 3, np.full(width - 3, 0.1)]
    rows = (random.normal(size=(2000, width)) * scales + 4).astype("f")
    weight, bias = whitening(rows, 3, 1.0, random)
    assert_allclose(np.cov((rows @ weight + bias).T), np.eye(3), atol=0.01)
    assert_allclose((rows @ weight + bias).mean(0), 0, atol=1e-3)
    assert np.abs(weight).argmax(0).tolist() == [0, 1, 2]


def test_consistency_value_and_gradient(random):
    network = random_network([Dense(2)], (2,))
    network.layers[0].weight.value[...] = 3 * np.eye(2)
    network.layers[0].bias.value[...] = 0
    plain, distorted = np.array([[2.0, 0], [0, 2], [0.1, 0]]), random.normal(size=(3, 2))
    known = Classification(
        network.layers, lambda *_: np.zeros((1, 2)), np.array([1]), plain_loss(2)
    )
    objective = Consistency(known, plain.__getitem__, lambda rows, *_: distorted[rows], 3)
    loss = objective(np.arange(3), 0, run := Run(gradient=np.zeros(network.size)))
    # The third guess is unsure, so it adds nothing.
    guessed = cross_entropy(3 * distorted[:2], np.eye(2))[0]
    assert loss == pytest.approx(math.log(2) + guessed * 2 / 3)
    check_parameters(network, lambda: objective(np.arange(3), 0, Run()), run.gradient, random)
