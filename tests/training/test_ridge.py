import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from imagerec.models.heads.single_label import SoftmaxLoss
from imagerec.training import ridge
from imagerec.training.ridge import fit_calibration, solve_ridge


@given(st.integers(0, 30), st.integers(1, 12), st.floats(0.01, 10))
def test_both_forms_give_the_least_squares_solution(examples, features, penalty):
    random = np.random.default_rng(0)
    x, y = random.standard_normal((40, features), "f"), random.standard_normal((examples, 2), "f")
    chosen = random.permutation(40)[:examples]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ridge, "CHUNK", 7)
        (weights,) = solve_ridge(x.__getitem__, chosen, y, [penalty])
    stacked = np.vstack(
        [np.c_[x[chosen], np.ones(examples)], penalty**0.5 * np.eye(features, features + 1)]
    )
    expected = np.linalg.lstsq(stacked, np.r_[y, np.zeros((features, 2))])[0]
    assert_allclose(weights, expected, atol=1e-3)


@pytest.mark.parametrize("balance", [False, True])
def test_calibration_recovers_the_logits_that_made_the_labels(random, balance):
    """Given an output z ~ N(1 or 0, 1/4), Bayes' rule makes the logit 4z + log(prior)."""
    prior = np.array([0.7, 0.2, 0.1])
    targets = random.choice(3, 20_000, p=prior)
    outputs = (np.eye(3)[targets] + random.normal(0, 0.5, (20_000, 3))).astype("f")
    counts = np.bincount(targets)
    gain, biases, _ = fit_calibration(outputs, targets, counts, SoftmaxLoss(counts, 0, balance))
    assert gain == pytest.approx(4, rel=0.05)
    assert_allclose(biases - biases[0], 0 if balance else np.log(prior / 0.7), atol=0.1)


@pytest.mark.parametrize("sign", [1, 0, -1])
def test_faultless_and_useless_outputs_get_a_moderate_positive_gain(sign):
    counts, outputs = np.ones(4), sign * np.eye(4, dtype="f")
    calibration = fit_calibration(outputs, np.arange(4), counts, SoftmaxLoss(counts, 0, True))
    assert 2 <= calibration.gain < 10
