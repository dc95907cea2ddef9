import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import Notes, save, write_classes
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import imagerec
from imagerec import ImagerecError
from imagerec.data.splits.assignment import assign_folds, hold_out, unit_ranks
from imagerec.report.gates import accuracy_gate
from imagerec.report.metrics import Scores, interval


def held(hashes, labels, groups=None, fraction=0.2, seed=0):
    groups = np.zeros(len(hashes)) if groups is None else groups
    ranks = unit_ranks(np.array(hashes, "u8"), np.array(groups, "u8"), seed)
    return hold_out(ranks, np.array(labels), fraction, np.zeros(len(hashes), bool))


def scores(labels, predicted):
    return Scores.of(["a", "b", "c"], np.array(labels), np.log(np.eye(3)[predicted] * 0.7 + 0.1))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.integers(0, 9))
def test_the_split_is_stratified_and_ignores_order(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    hashes, order = np.arange(len(labels)), np.random.default_rng(0).permutation(len(labels))
    mask = held(hashes, labels, seed=seed)
    expected = [max(1, round(size / 5)) if size > 1 else 0 for size in sizes]
    assert np.bincount(labels[mask], minlength=len(sizes)).tolist() == expected
    assert (held(hashes[order], labels[order], seed=seed) == mask[order]).all()


@given(st.integers(10, 200))
def test_a_new_image_moves_at_most_one_other(size):
    before, after = (held(range(n), np.arange(n) % 2) for n in (size, size + 1))
    assert (before != after[:-1]).sum() <= 1


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), st.integers(0, 30)), min_size=2))
def test_copies_and_groups_stay_together_and_every_class_trains(images):
    hashes, labels, groups = np.array(images).T
    mask = held(hashes, labels, groups)
    assert not set(hashes[mask]) & set(hashes[~mask])
    assert not set(groups[mask]) & set(groups[~mask]) - {0}
    assert set(labels[~mask]) == set(labels)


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


def test_the_training_folder_is_scored_on_its_held_out_part(project):
    evaluation = imagerec.evaluate("data/train")
    assert (evaluation.split, evaluation.images, evaluation.excluded) == ("held-out", 18, 72)
    assert evaluation.loss == pytest.approx(imagerec.load("model.npz").scores["val_loss"], abs=1e-5)
    everything = imagerec.evaluate("data/train", include_seen=True)
    assert (everything.split, everything.images) == ("training", 90)


def test_training_images_are_known_under_any_name_and_format():
    for path in write_classes("data", 4):
        Path("copies", path.parent.name).mkdir(parents=True, exist_ok=True)
        with Image.open(path) as image:
            image.convert("RGB").save(f"copies/{path.parent.name}/x{path.stem}.bmp")
    assert imagerec.train("data", val_fraction=0, size=8, epochs=1).val_accuracy is None
    with pytest.raises(ImagerecError, match=r"trained on all 12 images.*--include-seen"):
        imagerec.evaluate("copies")
    write_classes("copies", 1, seed=1)
    evaluation = imagerec.evaluate("copies")
    assert (evaluation.split, evaluation.images, evaluation.excluded) == ("all", 3, 12)


def test_overlap_and_conflicts_in_the_users_folders_are_reported():
    write_classes("data/train", 5)
    write_classes("data/val", 2, seed=1)
    shutil.copy("data/train/cat/0-000.png", "data/val/cat/leak.png")
    shutil.copy("data/train/cat/0-001.png", "data/train/dog/twin.png")
    result = imagerec.train("data", epochs=1, monitor=(notes := Notes()))
    assert result.validation.images == 6
    assert "data/val/cat/leak.png" in notes.text
    assert "data/train/cat/0-001.png = data/train/dog/twin.png" in notes.text
    assert imagerec.evaluate("data").split == "validation"


def test_absent_classes_shift_nothing_and_unknown_ones_are_named(project):
    shutil.rmtree("data/test/cat")
    assert imagerec.evaluate("data").confusion.tolist() == [[0, 0, 0], [0, 8, 0], [0, 0, 8]]
    Path("data/test/dog").rename("data/test/wolf")
    with pytest.raises(ImagerecError, match="not trained for: wolf"):
        imagerec.evaluate("data")


@pytest.mark.parametrize("rule", ["subfolder", r"^(\d+)-", "column:Part no."])
def test_groups_stay_on_one_side(rule):
    rows = ["path,label,part no"]
    for part in range(5):
        for path in write_classes("data", 3, seed=part):
            (path.parent / str(part)).mkdir(exist_ok=True)
            moved = path.rename(path.parent / str(part) / path.name)
            rows.append(f"{moved},{path.parent.name},{part}")
    Path("labels.csv").write_text("\n".join(rows))
    imagerec.train("data", group=rule, epochs=1, labels="labels.csv" if ":" in rule else None)
    paths = imagerec.evaluate("data").paths
    assert (len(paths), len({Path(path).parent.name for path in paths})) == (9, 1)


def test_init_inherits_what_the_earlier_model_saw(project):
    write_classes("data/train", 20, seed=2)
    Path("data/train/cat/0-000.png").unlink()
    imagerec.train("data", "next.npz", init="model.npz", seed=5, epochs=1)
    earlier, later = imagerec.load("model.npz"), imagerec.load("next.npz")
    assert np.isin(earlier.train_hashes, later.train_hashes).all()
    assert len(later.val_hashes) == 30
    assert not np.isin(later.val_hashes, earlier.train_hashes).any()


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20)), min_size=1))
def test_folds_keep_groups_whole_and_spread_each_class(images):
    labels, groups = np.array(images).T
    hashes = np.arange(len(labels), dtype="u8")
    folds = assign_folds(unit_ranks(hashes, groups.astype("u8") + 1, 0), labels, 3)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    folds = assign_folds(hashes, labels, 3)
    assert all(np.ptp(np.bincount(folds[labels == one], minlength=3)) <= 1 for one in labels)
    assert np.ptp(np.bincount(folds, minlength=3)) <= 1


def test_single_images_fill_the_folds_that_groups_left_emptier():
    ranks = np.array([7, 7, 7, 7, 8, 8, 1, 2, 3, 4, 5, 6], "u8")
    assert np.bincount(assign_folds(ranks, np.zeros(12, int), 3)).tolist() == [4, 4, 4]


def test_cross_validation_is_not_fooled_by_shots_of_one_specimen():
    """Labels are arbitrary here, so only a leak between folds can score above chance."""
    random = np.random.default_rng(0)
    for specimen in range(30):
        look = random.integers(0, 250, (12, 12), np.uint8)
        for shot in range(4):
            save(f"data/{specimen % 2}/{specimen}/{shot}.png", look + np.uint8(shot))
    leaky, grouped = (
        imagerec.train("data", folds=4, val_fraction=0, epochs=10, group=rule).cross_validation
        for rule in (None, "subfolder")
    )
    assert (grouped.scores.images, len(grouped.accuracies)) == (120, 4)
    assert grouped.scores.accuracy < 0.75 < 0.9 < leaky.scores.accuracy


@given(st.integers(0, 20))
def test_a_dominant_group_is_not_held_out(seed):
    groups = np.repeat([1, 2, 3, 4], [57, 3, 57, 3])
    assert held(range(120), groups > 2, groups, seed=seed).sum() == 6


def test_evaluate_leaves_out_new_shots_of_trained_specimens():
    for part in range(3):
        write_classes("data/train", 3, seed=part)
    for part in (0, 1, 7):
        for path in write_classes("data/test", 2, seed=10 + part):
            path.rename(path.with_name(f"{part}-{path.name}"))
    imagerec.train("data", group=r"^\d+", val_fraction=0, folds=3, epochs=1)
    evaluation = imagerec.evaluate("data")
    assert (evaluation.images, evaluation.excluded) == (6, 12)
