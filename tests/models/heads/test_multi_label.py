import numpy as np
import onnx
import pytest
from gradients import check_parameters, random_network
from numpy.testing import assert_allclose
from references import onnx_probabilities

from imagerec.data.sources.listing import Listing
from imagerec.errors import ImagerecError
from imagerec.models.classifier import Classifier
from imagerec.models.export import to_onnx
from imagerec.models.heads.multi_label import MultiLabel, SigmoidLoss
from imagerec.nn.activations import Tanh
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Run
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.settings.values import Settings
from imagerec.training.objectives import Classification

HEAD, SHARES = MultiLabel(["a", "b", "c"]), np.array([0.5, 0.25, 0.0625])


def test_the_loss_by_value_and_gradient(random):
    network = random_network([Dense(4), Tanh(), Dense(3)], (3,))
    x, tags = random.normal(size=(5, 3)), random.random((5, 3)) < 0.5
    objective = Classification(
        network.layers, lambda rows, *_: x[rows], tags, SigmoidLoss(SHARES, 0.25)
    )
    run = Run(gradient=np.zeros(network.size), share=0.5, first_trained=network.first_trained)
    loss = objective(np.arange(5), 0, run)

    odds = np.exp(network(x, Run())[0]) * SHARES / (1 - SHARES)
    p, targets = odds / (1 + odds), 0.75 * tags + 0.25 * SHARES
    assert loss == pytest.approx(-(targets * np.log(p) + (1 - targets) * np.log(1 - p)).sum() / 5)
    check_parameters(network, lambda: objective(np.arange(5), 0, Run()), 2 * run.gradient, random)


def test_a_network_that_knows_nothing_has_the_loss_of_guessing():
    loss, tags = SigmoidLoss(SHARES, 0.1), np.arange(16)[:, None] < 16 * SHARES
    value, gradient = loss(np.zeros((16, 3), "f"), tags)
    assert value == pytest.approx(loss.guessing, rel=1e-5)
    assert value < loss.chance
    assert gradient.dtype == np.float32
    assert_allclose(gradient.sum(axis=0), 0, atol=1e-6)
    assert np.isfinite(loss(np.full((16, 3), 1e4, "f"), tags)[0])


def test_pseudo_labels_need_every_tag_to_be_sure():
    is_sure, tags = SigmoidLoss(SHARES, 0).pseudo_labels(np.array([[5, -5, 0], [5, 1, -5.0]]))
    assert (is_sure.tolist(), tags.tolist()) == ([True, False], [[True, False, False]])


def test_targets_and_unknown_tags():
    listing = Listing("data", "test", ["1", "2", "3"], tags=[("c", "a"), (), ("b", "new")])
    known, unknown = HEAD.known_part(listing)
    assert HEAD.targets(known).astype(int).tolist() == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]
    assert unknown == {"new": 1}
    with pytest.raises(ImagerecError, match="not trained for: new"):
        HEAD.targets(listing)
    assert HEAD.targets(Listing("data", "test", ["1"], ["b"])).tolist() == [[False, True, False]]


def test_each_tag_is_calibrated_and_has_its_own_threshold(random):
    def draw(count):
        tags, gaps = random.random((count, 3)) < SHARES, np.array([4, 1.5, 2])
        exact = gaps * (random.normal(size=tags.shape) + gaps * (tags - 0.5))
        return exact * [1, 2, 3] + [0, 1, -1], tags, exact

    logits, tags, _ = draw(5000)
    head = HEAD.for_training(tags, Settings()).calibrated(logits, tags)
    logits, _, exact = draw(1000)
    true = 1 / (1 + np.exp(-exact) * (1 - SHARES) / SHARES)
    assert np.abs(head.probabilities(logits) - true).mean(axis=0).max() < 0.02
    assert 0.2 < head.thresholds["b"] < 0.35 < 0.45 < head.thresholds["a"] <= 0.5


def test_answers():
    p = np.array([[0.9, 0.35, 0.6], [0.1, 0.2, 0.05]])
    head, logits = HEAD.with_thresholds({"b": 0.3, "c": 0.7}), np.log(p / (1 - p))
    both, neither = head.answers(logits, 1)
    assert (both.label, both.labels, neither.label, neither.labels) == ("a;b", ("a", "b"), "", ())
    assert both.probabilities == pytest.approx({"a": 0.9, "b": 0.35, "c": 0.6})
    assert (both.probability, neither.probability) == pytest.approx((0.35, 0.8))


@pytest.mark.parametrize(("batch", "tags"), [(1, 1), (3, 3), (4, 1), (1, 3)])
def test_the_export_gives_each_probability(random, batch, tags):
    network = Network([Flatten(), Dense(tags)], (2, 2, 1))
    network.load(random_network([Flatten(), Dense(tags)], (2, 2, 1)).arrays())
    head = MultiLabel(HEAD.classes[:tags], 2, [1, -2, 0][:tags], scales=[0.5, 1, 3][:tags])
    classifier = Classifier(network, head)
    images = random.standard_normal((batch, 2, 2, 1), np.float32)
    exported = onnx_probabilities(onnx.load_from_string(to_onnx(classifier, {})), images)
    assert_allclose(exported, head.probabilities(classifier.logits(images)), atol=1e-5)
