import numpy as np
import pytest
from numpy.testing import assert_allclose

from imagerec.nn.optimizers import AdamW, FilterMuon, Muon, RunningMean, Sgd, orthogonalise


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
