import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import Notes, save, write_classes
from PIL import Image

import imagerec
from imagerec import ImagerecError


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
    assert imagerec.evaluate("data").unknown_classes == {"wolf": 8}
    shutil.rmtree("data/test/fox")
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


def test_cross_validation_is_not_fooled_by_shots_of_one_specimen():
    """Labels are arbitrary here, so only a leak between folds can score above chance."""
    random = np.random.default_rng(0)
    for specimen in range(30):
        look = random.integers(0, 250, (12, 12), np.uint8)
        for shot in range(4):
            save(f"data/{specimen % 2}/{specimen}/{shot}.png", look + np.uint8(shot))
    leaky, found, grouped = (
        imagerec.train("data", folds=4, val_fraction=0, epochs=10, group=rule).cross_validation
        for rule in ("none", None, "subfolder")
    )
    assert (grouped.scores.images, len(grouped.accuracies)) == (120, 4)
    assert max(found.scores.accuracy, grouped.scores.accuracy) < 0.75 < 0.9 < leaky.scores.accuracy


def test_evaluate_leaves_out_new_shots_of_trained_specimens():
    for part in range(3):
        write_classes("data/train", 3, seed=part)
    for part in (0, 1, 7):
        for path in write_classes("data/test", 2, seed=10 + part):
            path.rename(path.with_name(f"{part}-{path.name}"))
    imagerec.train("data", group=r"^\d+", val_fraction=0, folds=3, epochs=1)
    evaluation = imagerec.evaluate("data")
    assert (evaluation.images, evaluation.excluded) == (6, 12)
