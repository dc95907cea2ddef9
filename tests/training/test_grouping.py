"""Copies stay on one side by default. Labels are arbitrary here, so only a leak can score well."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import Notes, write_classes
from PIL import Image

import imagerec
from imagerec import ImagerecError


def scenes(count):
    coarse = np.random.default_rng(0).integers(0, 256, (count, 6, 6, 3), np.uint8)
    return [Image.fromarray(one).resize((32, 32), Image.Resampling.BICUBIC) for one in coarse]


def write(root, images, suffix=".png"):
    for n, image in enumerate(images):
        Path(root, str(n % 2)).mkdir(parents=True, exist_ok=True)
        image.save(Path(root, str(n % 2), f"{n}{suffix}"), quality=90)


def test_resaved_copies_do_not_flatter_the_score(run):
    for suffix in (".png", ".jpg", ".webp"):
        write("data", scenes(100), suffix)
    assert "Keeping 300 images with their near copies, in 100 sets" in run("train", "data").stderr
    assert imagerec.load("model.npz").scores["val_accuracy"] < 0.75
    assert imagerec.evaluate("data").images == 60
    assert imagerec.train("data", group="none").val_accuracy > 0.9


def test_a_copy_of_a_training_image_counts_as_seen_everywhere():
    images = scenes(80)
    write("data/train", images[:60])
    write("data/test", [one.resize((40, 36)) for one in images[:60]], ".jpg")
    write("data/val", images[50:], ".jpg")
    assert imagerec.train("data", epochs=2).validation.images == 20
    with pytest.raises(ImagerecError, match="near copies"):
        imagerec.evaluate("data")
    assert imagerec.evaluate("data", group="none").images == 60
    shutil.rmtree("data/val")
    write("data/train", scenes(100))
    imagerec.train("data", "next.npz", init="model.npz", epochs=1)
    assert len(imagerec.load("next.npz").sketches) == 2
    with pytest.raises(ImagerecError, match="near copies"):
        imagerec.evaluate("data", "next.npz")


def test_a_model_with_groups_from_a_table_is_not_scored_without_them():
    paths = write_classes("data/train", 20) + write_classes("data/test", 4, seed=1)
    rows = [
        f"{path},{path.parent.name},p{n % 60 // 2 + 99 * (n > 65)}" for n, path in enumerate(paths)
    ]
    Path("labels.csv").write_text("\n".join(["path,label,patient_id", *rows]))
    imagerec.train("data", labels="labels.csv", epochs=1)
    assert imagerec.inspect().settings["group"] == "column:patientid"
    assert imagerec.evaluate("data", labels="labels.csv").excluded > 0
    with pytest.raises(ImagerecError, match="Pass --labels"):
        imagerec.evaluate("data")
    assert imagerec.evaluate("data", group="none").images == 12
    Path("data/test").rename("new")
    assert imagerec.evaluate("new", monitor=(notes := Notes())).images == 12
    assert "trained with groups" in notes.text
    with pytest.raises(ImagerecError, match="Pass --labels"):
        imagerec.evaluate("new", min_accuracy=0.1)


def test_init_does_not_excuse_old_validation_images_that_now_have_copies():
    images = scenes(90)
    write("data/train", images[:60])
    write("data/val", images[60:])
    imagerec.train("data", epochs=1)
    write("data/train", images[60:75], ".jpg")
    assert imagerec.train("data", init="model.npz", epochs=1).validation.images == 15
