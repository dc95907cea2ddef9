"""`--model auto`, and how a probe is scored when it trains on every image."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import CLASSES, Notes, write_classes
from numpy.testing import assert_allclose
from references import onnx_probabilities

import imagerec
from imagerec import ImagerecError, SettingsError
from imagerec.errors import WeightsUnavailable
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.catalogue import FAMILIES
from imagerec.models.model import Model


@pytest.fixture
def photos(backbone, monkeypatch):
    """Images that count as photos, and tiny backbones that need no download."""
    write_classes("data", 10, side=64)
    files = {
        type(FAMILIES[name]): backbone(name)["weights"] for name in ("dinov2-small", "resnet18")
    }
    fetch = Pretrained.fetch_weights

    def local_file(family, settings, *others):
        return fetch(family, replace(settings, weights=files[type(family)]), *others)

    monkeypatch.setattr(Pretrained, "fetch_weights", local_file)


@pytest.fixture
def go_offline(monkeypatch):
    def refuse(*_):
        raise WeightsUnavailable("The hub does not answer.")

    return lambda: monkeypatch.setattr(Pretrained, "fetch_weights", refuse)


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({}, "dinov2-small"),
        ({"model": "auto", "config": "cnn"}, "dinov2-small"),
        ({"lr": 0.01, "shift": 0.1, "patience": 2}, "dinov2-small"),
        ({"size": 100}, "resnet18"),
        ({"size": 56}, "mlp"),
        ({"hidden": 8}, "mlp"),
        ({"config": "linear"}, "mlp"),
        ({"color": "grey"}, "mlp"),
        ({"optimizer": "muon"}, "mlp"),
        ({"width": 4}, "cnn"),
    ],
)
def test_the_choice_follows_the_data_and_the_options(photos, settings, model):
    assert imagerec.train("data", epochs=2, **settings).model == model
    assert imagerec.train("data", init="model.npz", epochs=1).model == model


def test_small_images_need_no_download(project, go_offline, run):
    go_offline()
    result = run("train", "data", "--json", "--strict")
    assert json.loads(result.stdout)["model"] == "mlp"
    assert "Using the model mlp, since the images are small (12 pixels" in result.stderr
    with pytest.raises(SettingsError, match="--width would have no effect"):
        imagerec.train("data", width=8, pca=4)


def test_without_weights_auto_trains_the_cnn_unless_that_would_do_harm(photos, go_offline, run):
    imagerec.train("data", "pretrained.npz")
    go_offline()
    result = run("train", "data", "--epochs", 1, "--json")
    assert json.loads(result.stdout)["model"] == "cnn"
    assert "does not answer. Training the CNN" in result.stderr
    assert "trained from scratch" in result.stderr.splitlines()[-1]
    for options in ({"strict": True}, {"out": "pretrained.npz"}, {"model": "dinov2-small"}):
        with pytest.raises(ImagerecError, match="does not answer"):
            imagerec.train("data", **options)


def test_a_probe_trains_on_every_image_and_is_still_scored_honestly(photos):
    """The labels are arbitrary, so only a leak can score well."""
    shutil.rmtree("data")
    write_classes("data", 20, side=64, contrast=0)
    result = imagerec.train("data", weight_decay=0)
    assert (result.trained_images, result.validation.images) == (60, 60)
    evaluation = imagerec.evaluate("data")
    assert (evaluation.split, evaluation.images, evaluation.excluded) == ("held-out", 60, 0)
    assert (evaluation.accuracy, evaluation.loss) == pytest.approx(
        (result.val_accuracy, result.validation.loss)
    )
    assert result.val_accuracy < 0.6 < imagerec.evaluate("data", include_seen=True).accuracy
    assert imagerec.train("data", "gated.npz", min_accuracy=0.7).missed_gates

    imagerec.train("data", "next.npz", baseline="model.npz", monitor=(notes := Notes()))
    assert f"60 images new to both, the baseline scores {result.val_accuracy:.2%}" in notes.text
    shutil.copytree("data", "other/test")
    with pytest.raises(ImagerecError, match="trained on all 60"):
        imagerec.evaluate("other")


def test_a_given_fraction_is_still_held_out(photos):
    result = imagerec.train("data", val_fraction=0.2)
    assert (result.trained_images, result.validation.images) == (24, 6)
    assert imagerec.train("data", val_fraction=0).validation is None


def test_only_predict_does_without_the_feature_cache(photos, monkeypatch):
    counts, stem = [], Model.stem
    monkeypatch.setattr(Model, "stem", lambda model, x: counts.append(len(x)) or stem(model, x))
    write_classes("new", 2, side=64, seed=1)
    imagerec.train("data")
    stored = {path: path.stat().st_size for path in Path("user-cache").rglob("*")}
    expected = [one.probability for one in imagerec.predict("new")]
    assert stored == {path: path.stat().st_size for path in Path("user-cache").rglob("*")}
    for _ in range(2):
        assert_allclose(imagerec.evaluate("new").confidences, expected, atol=1e-6)
    imagerec.check("data")
    assert sum(counts) == 30 + 6 + 6  # Train, predict, and the first evaluate.
    (entry,) = Path("user-cache").rglob("*.features")
    entry.write_bytes(b"damaged" * 999)
    assert_allclose(imagerec.evaluate("new").confidences, expected, atol=1e-6)


def test_the_input_shrinks_to_fit_the_time(photos, monkeypatch):
    imagerec.train("data", time="1h")
    usual = imagerec.load("model.npz").preprocessing.width
    monkeypatch.setattr("imagerec.training.budget.FEATURES_SHARE", 1e-9)
    assert imagerec.train("data", time="1h").seconds < 60
    assert imagerec.load("model.npz").preprocessing.width == 56 < usual


def test_a_poor_score_names_the_next_thing_to_try(photos, run):
    assert "imagerec" not in run("train", "data").stderr
    write_classes("my photos", 10, side=64, contrast=0)
    advice = run("train", "my photos", "--model", "mlp", "--exclude", "old").stderr
    assert advice.endswith("  imagerec train 'my photos' --model dinov2-small --exclude old\n")
    assert run("train", "my photos").stderr.endswith("  imagerec check 'my photos'\n")


@pytest.mark.parametrize("size", ["12", "12x10"])
def test_with_rotate_every_view_gets_the_same_answer(size):
    write_classes("data", 10, CLASSES[:2])
    assert imagerec.train("data", rotate=True, size=size, epochs=40).val_accuracy == 1
    image = np.random.default_rng(0).integers(0, 256, (int(size[-2:]), 12, 1), np.uint8)
    views = [image, image[::-1], image[:, ::-1]] + [np.rot90(image)] * (size == "12")
    found = [one.probability for one in imagerec.predict(views)]
    assert_allclose(found, found[0], atol=1e-5)
    imagerec.export("model.onnx")
    exported = onnx_probabilities(onnx.load("model.onnx"), np.stack(views))
    assert_allclose(exported.max(axis=1), found, atol=1e-4)


def test_unlabelled_photos_are_labelled_from_their_neighbours(photos, run):
    write_classes("few", 3, side=64, seed=1)
    assert "unlabelled images, labelled by" in run("train", "few", "--unlabelled", "data").stderr
    assert len(imagerec.load("model.npz").train_hashes) == 9 + 30
    assert imagerec.evaluate("few").images == 9  # No image with a pseudo-label is ever scored.
    assert imagerec.evaluate("data", include_seen=True).accuracy == 1
