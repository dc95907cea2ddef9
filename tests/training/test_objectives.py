import math

import numpy as np
import pytest
from gradients import check_parameters, random_network
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from imagerec.settings.declarations import Settings
from imagerec.models.components import whitening
from imagerec.nn.activations import Tanh
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Run
from imagerec.nn.losses import cross_entropy
from imagerec.nn.optimizers import AdamW, FilterMuon, Muon, RunningMean, Sgd, orthogonalise
from imagerec.training.calibration import fit_temperature
from imagerec.training.guard import Guard
from imagerec.training.objectives import Classification, Consistency, ManyHeads
from imagerec.training.optimizer import rate_share
from imagerec.training.shards import Shards


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_cross_entropy_is_stable():
    loss, gradient = cross_entropy(np.array([[1e4, 0], [0, 0]], "f"), np.array([[0, 1], [1, 0]]))
    assert loss == pytest.approx((1e4 + math.log(2)) / 2)
    assert_allclose(gradient, [[0.5, -0.5], [-0.25, 0.25]])


@pytest.mark.parametrize("balance", [True, False])
def test_classification_value_and_gradient(random, balance):
    network = random_network([Dense(4), Tanh(), Dense(2)], (3,))
    x, labels = random.normal(size=(4, 3)), np.array([0, 0, 0, 1])
    settings = Settings(label_smoothing=0.2, balance=balance)
    objective = Classification(network.layers, lambda rows, *_: x[rows], labels, 2, settings)
    gradient = np.zeros(network.size)
    run = Run(gradient=gradient, share=0.5, first_trained=network.first_trained)
    loss = objective(np.arange(4), 0, run)

    prior = np.array([0.75, 0.25] if balance else [0.5, 0.5])
    odds = np.exp(network(x, Run())[0]) * prior
    targets = 0.8 * np.eye(2)[labels] + 0.2 * prior
    assert loss == pytest.approx(-(targets * np.log(odds / odds.sum(1)[:, None])).sum() / 4)
    check_parameters(network, lambda: objective(np.arange(4), 0, Run()), 2 * gradient, random)


def test_many_heads_each_learn_from_their_own_examples(random):
    network = random_network([Dense(2 * 3)], (5,))
    x, labels = random.normal(size=(4, 5)), np.array([0, 1, 2, 1])
    settings = Settings(label_smoothing=0, balance=False)
    each = Classification(network.layers, lambda rows, *_: x[rows], labels, 3, settings)
    objective = ManyHeads(each, np.array([[1, 0], [0, 1], [1, 0], [0, 1]], bool))
    examples = np.array([3, 0, 1, 2])
    loss = objective(examples, 0, run := Run(gradient=np.zeros(network.size), share=0.5))

    logits, targets = network(x, Run())[0], np.eye(3)[labels]
    first = cross_entropy(logits[::2, :3], targets[::2])[0]
    assert loss == pytest.approx(first + cross_entropy(logits[1::2, 3:], targets[1::2])[0])
    check_parameters(network, lambda: objective(examples, 0, Run()), 2 * run.gradient, random)


def test_adamw_and_sgd_follow_their_equations(random):
    start, gradients = random.normal(size=5), random.normal(size=(4, 5))
    adam, sgd = (rule(start.copy(), np.zeros((2, 5)), 0.9, 0.1) for rule in (AdamW, Sgd))
    w_adam, w_sgd, m, v, velocity = start, start, 0, 0, 0
    for step, g in enumerate(gradients):
        adam.update(g.copy(), 0.05, step)
        sgd.update(g.copy(), 0.05, step)
        m, v, velocity = 0.9 * m + 0.1 * g, 0.99 * v + 0.01 * g * g, 0.9 * velocity + g
        direction = m / (1 - 0.9 ** (step + 1)) / (np.sqrt(v / (1 - 0.99 ** (step + 1))) + 1e-8)
        w_adam = w_adam - 0.05 * (direction + 0.1 * w_adam)
        w_sgd = w_sgd - 0.05 * (g + 0.9 * velocity + 0.1 * w_sgd)
    assert_allclose(adam.values, w_adam)
    assert_allclose(sgd.values, w_sgd)


@pytest.mark.parametrize("shape", [(30, 6), (6, 30)])
def test_orthogonalise_applies_its_polynomial_to_the_singular_values(random, shape):
    matrix = random.normal(size=shape)
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert_allclose(orthogonalise(matrix), left * values @ right, atol=1e-9)


def test_muon_decays_then_steps(random):
    start, gradient = random.normal(size=(2, 9, 4))
    muon = Muon(start.copy(), np.zeros((1, 36)), 0.7, 3.0)
    muon.update(gradient.flatten(), 0.01, 0)
    assert_allclose(muon.values, 0.97 * start - 0.1 * orthogonalise(gradient))


def test_muon_normalises_filters_then_steps(random):
    start, gradient = random.normal(size=(2, 9, 4))
    muon = FilterMuon(start.copy(), np.zeros((1, 36)), 0.7, 0.0)
    muon.update(gradient.flatten(), 0.01, 0)
    assert_allclose(muon.values, 2 * start / np.linalg.norm(start) - 0.1 * orthogonalise(gradient))


def test_running_mean_forgets_its_start():
    rule = RunningMean(np.array([100.0]), np.zeros((0, 1)), 0, 0)
    for step, value in enumerate([1.0, 2, 6]):
        rule.update(np.array([value]), 0, step)
    assert rule.values == pytest.approx(3)


@pytest.mark.parametrize(
    ("schedule", "late"), [("linear", 0.25), ("cosine", 0.1464466), ("constant", 1)]
)
def test_schedules(schedule, late):
    settings = Settings(schedule=schedule, warmup=0.2)
    shares = [rate_share(settings, start, start + 0.1) for start in (0, 0.2, 0.8)]
    assert shares == pytest.approx([0.5, 1, late])


@given(st.integers(2, 300), st.integers(1, 64), st.integers(1, 64))
def test_an_epoch_shows_each_example_once_and_no_shard_is_empty(examples, batch_size, shard_size):
    shards = Shards(examples, Settings(batch_size=batch_size, shard_size=shard_size))
    parts = [part for step in range(shards.steps_per_epoch) for part in shards.batch((0,), step)]
    assert sorted(np.concatenate(parts)) == list(range(examples))
    assert all(len(part) for part in parts)


@pytest.mark.parametrize(
    ("losses", "fault"),
    [
        ([2.3, 1.0, 0.5], None),
        ([2.3] * 9, None),  # Labels that cannot be learned are no divergence.
        ([2.3, 4.0, 1.0], None),
        ([2.3, math.nan], "finite"),
        ([2.3, 50], "exploded"),
        ([1.0, 5, 2.3], "stopped learning"),
    ],
)
def test_guard(losses, fault):
    guard = Guard(2.3)
    *early, last = [guard.fault(x, True, n == len(losses)) for n, x in enumerate(losses, 1)]
    assert not any(early)
    assert last is None if fault is None else fault in last


@pytest.mark.parametrize("width", [10, 200])  # Exact, and randomised.
def test_whitening_finds_the_leading_components(random, width):
    scales = np.r_[9, 5, 3, np.full(width - 3, 0.1)]
    rows = (random.normal(size=(2000, width)) * scales + 4).astype("f")
    weight, bias = whitening(rows, 3, 1.0, random)
    assert_allclose(np.cov((rows @ weight + bias).T), np.eye(3), atol=0.01)
    assert_allclose((rows @ weight + bias).mean(0), 0, atol=1e-3)
    assert np.abs(weight).argmax(0).tolist() == [0, 1, 2]


def test_temperature_is_recovered(random):
    logits = random.normal(size=(5000, 4)) * 2
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * 3, labels) == pytest.approx(3, rel=0.05)
    assert fit_temperature(logits[:10] * 3, labels[:10]) == 1


def test_consistency_value_and_gradient(random):
    network = random_network([Dense(2)], (2,))
    network.layers[0].weight.value[...] = 3 * np.eye(2)
    network.layers[0].bias.value[...] = 0
    plain, distorted = np.array([[2.0, 0], [0, 2], [0.1, 0]]), random.normal(size=(3, 2))
    settings = Settings(label_smoothing=0, balance=False)
    known = Classification(network.layers, lambda *_: np.zeros((1, 2)), np.array([1]), 2, settings)
    objective = Consistency(known, plain.__getitem__, lambda rows, *_: distorted[rows], 3)
    loss = objective(np.arange(3), 0, run := Run(gradient=np.zeros(network.size)))
    # The third guess is unsure, so it adds nothing.
    guessed = cross_entropy(3 * distorted[:2], np.eye(2))[0]
    assert loss == pytest.approx(math.log(2) + guessed * 2 / 3)
    check_parameters(network, lambda: objective(np.arange(3), 0, Run()), run.gradient, random)
