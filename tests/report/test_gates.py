import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import write_classes
from hypothesis import given
from hypothesis import strategies as st

import imagerec
from imagerec.models.heads.single_label import SingleLabel
from imagerec.report.gates import accuracy_gate, baseline_gate, images_needed, sign_test


def test_recall_gates(mislabelled, run):
    run("evaluate", "data", "--min-class-recall", 0.8)
    assert "'cat' is 0.8889" in run("evaluate", "data", "--min-class-recall", 0.9, status=3).stderr
    run("evaluate", "data", "--min-class-recall", 0.85, "--min-class-recall", "cat=0.5")
    assert "'fox'" in run("evaluate", "data", "--min-class-recall", "fix=0.5", status=2).stderr
    shutil.rmtree("data/test/fox")
    run("evaluate", "data", "--min-class-recall", "dog=0.8")
    assert "no images of 'fox'" in run("evaluate", "data", "--min-class-recall", 0, status=3).stderr


def answers(is_right, labels):
    return [(label if right else "other",) for right, label in zip(is_right, labels, strict=True)]


def compare(new_is_right, old_is_right, labels="a" * 100 + "b" * 100, known="ab"):
    true = [(label,) for label in labels]
    return baseline_gate(known, true, answers(new_is_right, labels), answers(old_is_right, labels))


def test_the_baseline_test_by_hand():
    assert sign_test(8, 2) == pytest.approx(56 / 1024)
    place = np.arange(200)
    assert compare(place >= 4, place >= 0) == ([], (200, 0.98, 1.0, 4, 0))
    (sentence,), _ = compare(place >= 10, place < 190)  # Equal overall, but 'a' pays for 'b'.
    assert "on 'a': of 100 images, 10 are newly wrong" in sentence


def test_a_gained_class_is_no_gain_on_the_baseline():
    place = np.arange(200)
    missed, comparison = compare(place >= 10, place < 100, known="a")
    assert comparison == (100, 0.9, 1.0, 10, 0)
    assert "overall" in missed[0]


@given(st.lists(st.booleans(), min_size=1, max_size=12))
def test_a_model_that_is_always_wrong_never_passes_a_baseline(old_is_right):
    count = len(old_is_right)
    assert compare([False] * count, old_is_right, "a" * count)[0]


def test_a_far_better_model_passes_a_hopeless_baseline():
    assert compare([True] * 200, [False] * 200)[0] == []
    assert "needs 6 such images" in compare([True] * 2, [True] * 2, "ab")[0][0]


def test_too_few_images_are_a_miss(project, run):
    assert [images_needed(share) for share in (0, 0.8, 0.9, 0.96, 0.99)] == [1, 5, 10, 25, 100]
    run("evaluate", "data", "--min-accuracy", 0.95)
    for gate, words in [
        (("--min-accuracy", 0.99), "needs 100 images to show, not 24"),
        (("--min-accuracy", 1), "needs 100 images"),
        (("--min-class-recall", "dog=0.9"), "needs 10 images of 'dog' to show, not 8"),
    ]:
        assert words in run("evaluate", "data", *gate, status=3).stderr


def test_guessing_one_class_never_passes_a_gate():
    labels, head = np.array([0] * 19 + [1]), SingleLabel(["a", "b"])
    assert "no better than" in accuracy_gate(head.scores(np.eye(2)[0 * labels], labels), 0.9)[0]
    assert accuracy_gate(head.scores(np.eye(2)[labels], labels), 0.9) == []


@pytest.mark.parametrize(("name", "words"), [("Cat", "renamed"), (None, "missing")])
def test_a_model_without_a_class_of_the_baseline_does_not_replace_it(project, run, name, words):
    before = Path("model.npz").read_bytes()
    write_classes("data/val", 8, seed=2)
    for split in ("train", "val"):
        Path("data", split, "cat").rename(Path("data", split, name) if name else split)
    said = run("train", "data", "--baseline", "model.npz", status=3).stderr
    assert "lacks 1 of the baseline's classes: cat" in said
    assert words in said
    assert Path("model.npz").read_bytes() == before


def test_a_class_without_scored_images_fails_overall_gates(project, run):
    write_classes("data/val", 20, ("cat", "dog"), seed=2)
    shutil.rmtree("data/test/fox")
    for command in ("train", "evaluate"):
        for gate in (("--min-accuracy", 0.5), ("--baseline", "model.npz")):
            assert "none of 1 of the 3 classes: fox" in run(command, "data", *gate, status=3).stderr
    assert "Note: The scored images include none" in run("evaluate", "data").stderr


def test_nothing_stands_in_for_an_empty_test_folder(project, run):
    write_classes("data/train", 8, seed=1)
    for file in Path("data/test").glob("*/*"):
        file.unlink()
    assert "test split has no labelled images" in run("evaluate", "data").stderr
    for gate in ("--min-accuracy", "--min-class-recall"):
        assert "--split train" in run("evaluate", "data", gate, 0.5, status=3).stderr
        run("evaluate", "data", gate, 0.5, "--split", "train")


def test_a_gained_class_is_counted_apart(project, run):
    write_classes("data/test", 3, ("wolf",), seed=3)
    found = json.loads(run("evaluate", "data", "--json").stdout)
    assert (found["images"], found["unknown_classes"]) == (24, {"wolf": 3})
    assert "wolf (3 images)" in run("evaluate", "data", "--min-accuracy", 0.5, status=3).stderr


def test_a_drop_from_the_validation_score_is_remarked(project):
    model = imagerec.load("model.npz")
    assert imagerec.evaluate("data", model).remarks == []
    write_classes("dark", 20, seed=4, contrast=0)
    assert "well below the 100.0%" in imagerec.evaluate("dark", model).remarks[0]


def test_markdown_has_the_gates_and_the_comparison(project, run):
    gates = "--baseline", "model.npz", "--min-accuracy", 0.9, "--min-class-recall", "cat=0.99"
    summary = run("evaluate", "data", "--markdown", *gates, status=3).stdout
    assert summary.count("**Gate passed:**") == 2
    assert summary.count("**Gate missed:**") == 1
    assert "**Baseline:** On 24 images new to both, the baseline scores 100.00%" in summary


def test_the_baseline_gate_uses_images_new_to_both(project, run):
    run("train", "data", "--out", "bad.npz", "--epochs", 1, "--lr", "1e-9", "--seed", 1)
    run("evaluate", "data", "--baseline", "bad.npz")
    worse = run("evaluate", "data", "--checkpoint", "bad.npz", "--baseline", "model.npz", status=3)
    assert "Worse than the baseline overall" in worse.stderr
    run("train", "data/test", "--out", "peeked.npz", "--val-fraction", 0, "--epochs", 1)
    assert "new to both" in run("evaluate", "data", "--baseline", "peeked.npz", status=3).stderr
    run("train", "data", "--baseline", "model.npz", "--epochs", 1, "--lr", "1e-9", status=3)
