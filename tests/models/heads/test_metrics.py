import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import imagerec
from imagerec.models.heads.multi_label import MultiLabel
from imagerec.models.heads.scores import Scores, interval
from imagerec.models.heads.single_label import SingleLabel
from imagerec.models.heads.tag_scores import average_precision


def scores(labels, predicted):
    logits = np.log(np.eye(3)[predicted] * 0.7 + 0.1)
    return SingleLabel(["a", "b", "c"]).scores(logits, np.array(labels))


def two_classes(labels, p, **thresholds):
    head = SingleLabel(["good", "bad"], thresholds=thresholds)
    return head.scores(np.log([1 - np.array(p), p]).T, np.array(labels))


def test_metrics_by_hand():
    result = scores([0, 0, 0, 1], [0, 0, 2, 0])
    assert (result.accuracy, result.baseline) == (0.5, 0.75)
    assert result.balanced_accuracy == pytest.approx(1 / 3)
    assert result.loss == pytest.approx(-(np.log(0.8) + np.log(0.1)) / 2)
    assert result.confusion.tolist() == [[2, 0, 1], [1, 0, 0], [0, 0, 0]]
    assert result.classes["a"][:4] == pytest.approx((2 / 3, 2 / 3, 2 / 3, 3))
    assert result.classes["c"][:4] == (0, 0, 0, 0)
    assert result.calibration_error == pytest.approx(0.3)
    assert interval(80, 100) == pytest.approx((0.7112, 0.8666), abs=1e-4)


def test_a_common_class_does_not_hide_a_rare_one_that_is_overconfident():
    labels = [0] * 1881 + [1] * 19 + [0] * 75 + [1] * 25
    result = two_classes(labels, [0.01] * 1900 + [0.75] * 100)
    bad = result.classes["bad"]
    assert (bad.answers, bad.mean_probability, bad.calibration_error) == pytest.approx(
        (100, 0.75, 0.5)
    )
    assert result.calibration_error == pytest.approx(0.25)


def test_choosing_a_threshold_by_hand():
    labels, p = [0, 0, 0, 1, 1], [0.03, 0.25, 0.6, 0.25, 0.85]
    result = two_classes(labels, p)
    assert two_classes(labels, [0.5] * 5).roc_auc == 0.5
    assert two_classes(labels, [0.1, 0.2, 0.6, 0.3, 0.9]).roc_auc == pytest.approx(5 / 6)
    assert ("bad", 0.2, 0, 2) in result.trade_offs
    assert ("bad", 0.5, 1, 1) in result.trade_offs
    assert result.coverage[2:4] == [(0.7, 0.8, 0.75), (0.8, 0.4, 1.0)]
    assert result.coverage[-1] == (0.99, 0.0, None)
    assert two_classes(labels, p, bad=0.2).confusion.tolist() == [[1, 2], [0, 2]]
    assert two_classes(labels, p, good=0.9).confusion.tolist() == [[1, 2], [0, 2]]
    assert scores([0, 1, 2], [0, 1, 2]).roc_auc is None


def test_tag_metrics_by_hand():
    p = np.array([[0.9, 0.2, 0.1], [0.7, 0.8, 0.1], [0.4, 0.3, 0.1], [0.1, 0.1, 0.1]])
    tags = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 0], [0, 0, 0]], bool)
    head, logits = MultiLabel(["a", "b", "c"]), np.log(p / (1 - p))
    result = Scores.joined([head.scores(logits[rows], tags[rows]) for rows in ([0], [1, 2, 3])])
    assert result.names(result.predicted) == [("a",), ("a", "b"), (), ()]
    assert result.average_precisions == pytest.approx({"a": (1 + 2 / 3) / 2, "b": 1})
    assert result.mean_average_precision == pytest.approx(11 / 12)
    assert (result.micro_f1, result.macro_f1) == pytest.approx((2 / 3, 0.75))
    assert (result.accuracy, result.baseline) == (0.5, 0.5)
    assert result.balanced_accuracy == pytest.approx(0.8)
    assert result.loss == pytest.approx(-np.log(np.where(tags, p, 1 - p)).sum() / 4)
    assert result.confidences == pytest.approx([0.8, 0.7, 0.6, 0.9])
    assert result.disputes[1] == pytest.approx([0, 0.7, 0.6, 0])


@given(st.lists(st.tuples(st.integers(0, 4), st.booleans()), max_size=12))
def test_average_precision_with_ties(pairs):
    p, has_tag = map(np.array, zip((2, True), *pairs, strict=True))
    expected = np.mean([has_tag[p >= least].mean() for least in p[has_tag]])
    assert average_precision(p, has_tag) == pytest.approx(expected)


def test_an_evaluation_has_the_attributes_of_its_scores(project):
    result = pickle.loads(pickle.dumps(imagerec.evaluate("data")))
    assert (result.accuracy, result.classes["cat"].recall, result.confusion.trace()) == (1, 1, 24)
    assert not hasattr(result, "micro_f1")
