import shutil

import numpy as np
import pytest

from imagerec.report.gates import baseline_gate, sign_test


def test_recall_gates(mislabelled, run):
    run("evaluate", "data", "--min-class-recall", 0.8)
    assert "'cat' is 0.8889" in run("evaluate", "data", "--min-class-recall", 0.9, status=3).stderr
    run("evaluate", "data", "--min-class-recall", 0.9, "--min-class-recall", "cat=0.5")
    assert "'fox'" in run("evaluate", "data", "--min-class-recall", "fix=0.5", status=2).stderr
    shutil.rmtree("data/test/fox")
    run("evaluate", "data", "--min-class-recall", "dog=1")
    assert "no images of 'fox'" in run("evaluate", "data", "--min-class-recall", 0, status=3).stderr


def test_the_baseline_test_by_hand():
    assert sign_test(8, 2) == pytest.approx(56 / 1024)
    labels, right = np.repeat([0, 1], 100), np.ones(200, bool)
    assert baseline_gate("ab", labels, np.arange(200) >= 4, right) == []
    traded = np.arange(200) >= 10, np.arange(200) < 190  # Equal overall, but 'a' pays for 'b'.
    (sentence,) = baseline_gate("ab", labels, *traded)
    assert "on 'a': of 100 images, 10 are newly wrong" in sentence


def test_the_baseline_gate_uses_images_new_to_both(project, run):
    run("train", "data", "--out", "bad.npz", "--epochs", 1, "--lr", "1e-9", "--seed", 1)
    run("evaluate", "data", "--baseline", "bad.npz")
    worse = run("evaluate", "data", "--checkpoint", "bad.npz", "--baseline", "model.npz", status=3)
    assert "Worse than the baseline overall" in worse.stderr
    run("train", "data/test", "--out", "peeked.npz", "--val-fraction", 0, "--epochs", 1)
    assert "new to both" in run("evaluate", "data", "--baseline", "peeked.npz", status=3).stderr
    run("train", "data", "--baseline", "model.npz", "--epochs", 1, "--lr", "1e-9", status=3)
