import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from gradients import random_network
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from references import onnx_probabilities

import imagerec
from imagerec.models.classifier import Classifier
from imagerec.models.export import to_onnx
from imagerec.models.heads.single_label import SingleLabel
from imagerec.nn.dense import Dense
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.settings.values import Settings

SHARES = np.array([0.9, 0.07, 0.03])


def draw(random, count, shares=SHARES, gap=2.0):
    """Return labels, and logits that are the exact log-likelihoods of the classes."""
    labels = random.choice(len(shares), count, p=shares)
    return gap * (
        random.normal(size=(count, len(shares))) + gap * np.eye(len(shares))[labels]
    ), labels


def trained_head(balance=True):
    targets = np.repeat([0, 1, 2], [90, 7, 3])
    return SingleLabel(list("abc")).for_training(targets, Settings(balance=balance))


@pytest.mark.parametrize("balance", [True, False])
@pytest.mark.parametrize("held_out_shares", [SHARES, np.ones(3) / 3, np.array([0.5, 0.5, 0])])
def test_calibration_recovers_the_true_probabilities(random, balance, held_out_shares):
    def as_network(logits):
        return 3 * logits + (0 if balance else np.log(SHARES))

    logits, labels = draw(random, 5000, held_out_shares)
    head = trained_head(balance).calibrated(as_network(logits), labels)
    assert head.temperature == pytest.approx(3, rel=0.08)
    logits, _ = draw(random, 1000)
    true = np.exp(logits) * SHARES / (np.exp(logits) @ SHARES)[:, None]
    assert np.abs(head.probabilities(as_network(logits)) - true).mean() < 0.01


def test_a_lean_against_a_class_is_corrected(random):
    lean = np.array([0, 0, -2])
    (logits, labels), (new_logits, new_labels) = draw(random, 5000), draw(random, 20000)
    scores = trained_head().calibrated(logits + lean, labels).scores(new_logits + lean, new_labels)
    assert max(one.calibration_error for one in scores.classes.values()) < 0.06


def test_the_shares_apply_without_held_out_images(random):
    logits, labels = draw(random, 3)
    for head in (trained_head(), trained_head().calibrated(logits, labels)):
        assert_allclose(head.probabilities(np.zeros((1, 3))), [SHARES])
    assert_allclose(trained_head(balance=False).probabilities(np.zeros((1, 3))), 1 / 3)


@given(st.integers(10, 60), st.floats(1e-3, 1e3), st.sampled_from([0, 1, 9]), st.integers(0, 99))
def test_calibration_is_finite_and_never_certain(count, scale, gap, seed):
    logits, labels = draw(np.random.default_rng(seed), count, gap=gap)
    head = trained_head().calibrated((scale * logits).astype("f"), labels)
    assert np.isfinite(head.scores(scale * logits, labels).loss)
    assert np.abs(np.exp(head.offsets) / np.exp(head.offsets).sum() - SHARES).max() < 0.5


def test_the_label_is_the_balanced_choice():
    (answer,) = trained_head().answers(np.log([[1, 2, 3]]), 3)
    assert [guess.label for guess in answer.top] == ["c", "b", "a"]
    assert (answer.label, answer.probability) == ("c", pytest.approx(0.09 / 1.13))


@pytest.mark.parametrize(
    ("thresholds", "order"),
    [({"c": 0.1}, "cab"), ({"c": 0.3}, "abc"), ({"a": 0.6}, "bca"), ({"c": 0, "b": 0.2}, "bca")],
)
def test_a_class_is_given_from_its_threshold_and_only_then(thresholds, order):
    head = SingleLabel(list("abc")).with_thresholds(thresholds)
    (answer,) = head.answers(np.log([[0.5, 0.3, 0.2]]), 3)
    assert "".join(guess.label for guess in answer.top) == order


def test_thresholds_in_the_commands(project, run):
    lines = run("predict", "data/test/cat", "--threshold", "fox=0", "--sort-into", "out").stdout
    assert lines.count("\tfox\t") == len(list(Path("out/fox").iterdir())) == 8
    found = json.loads(run("evaluate", "data", "--threshold", "fox=0", "--json").stdout)
    assert found["confusion"] == [[0, 0, 8]] * 3
    assert imagerec.evaluate("data", threshold={"fox": 0}, baseline="model.npz").missed_gates == []
    for wrong, words in [("0.5", "cat=0.2"), ("fix=0.5", "'fox'"), ("fox=5", "--threshold")]:
        refused = run("predict", "data", "--csv", "--threshold", wrong, status=2)
        assert words in refused.stderr
        assert not refused.stdout


@pytest.mark.parametrize("batch", [1, 3, 50])
def test_the_largest_exported_output_is_the_label(random, batch):
    network = Network([Flatten(), Dense(3)], (2, 2, 1))
    network.load(random_network([Flatten(), Dense(3)], (2, 2, 1)).arrays())
    classifier = Classifier(network, trained_head())
    images = random.standard_normal((batch, 2, 2, 1), np.float32)
    logits = classifier.logits(images)
    p, labels = classifier.head.probabilities(logits), logits.argmax(1)
    exported = onnx_probabilities(onnx.load_from_string(to_onnx(classifier, {})), images)
    assert (exported.argmax(1) == labels).all()
    assert_allclose(exported, np.minimum(p, p[np.arange(batch), labels, None]), atol=1e-5)
    assert batch < 50 or (p.argmax(1) != labels).any()
