import numpy as np
import pytest

from imagerec.models.heads.scores import Scores, interval
from imagerec.report.gates import accuracy_gate


def scores(labels, predicted):
    return Scores.of(["a", "b", "c"], np.array(labels), np.log(np.eye(3)[predicted] * 0.7 + 0.1))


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


def test_guessing_one_class_never_passes_a_gate():
    labels = [0] * 19 + [1]
    assert "no better than" in accuracy_gate(scores(labels, [0] * 20), 0.9)[0]
    assert accuracy_gate(scores(labels, labels), 0.9) == []
