import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import CLASSES, REPOSITORY, Interrupter, write_classes
from numpy.testing import assert_allclose
from PIL import Image
from references import onnx_probabilities

import imagerec
from imagerec import ImagerecError, SettingsError
from imagerec.settings.declarations import METHODS

VARIANTS = [
    *({"method": method} for method in METHODS),
    {"method": "rbm", "sampler": "cd"},
    {"method": "rbm", "sampler": "perturb-and-map"},
    {"method": "draw", "attention": False},
]


@pytest.fixture(autouse=True)
def _data(monkeypatch):
    monkeypatch.setattr("imagerec.nn.generative.rbm.SAMPLING_STEPS", 20)
    monkeypatch.setattr("imagerec.nn.generative.rbm.AIS_TEMPERATURES", 100)
    write_classes("data/train", 20, side=8)
    write_classes("data/test", 4, seed=1, side=8)


def pretrain(out="pre.npz", **settings):
    widths = [24, 16] if settings["method"] in ("autoencoder", "vae", "dbn", "dbm") else 16
    steps = {"steps": 2} if settings["method"] == "draw" else {}
    steps |= {"vae": {"code": 2}, "dbn": {"epochs": 300}}.get(settings["method"], {})
    small = {"hidden": widths, "epochs": 100, "batch_size": 16, "lr": 0.01, **steps}
    return imagerec.pretrain("data", out, **small | settings)


@pytest.mark.parametrize("settings", VARIANTS, ids=lambda one: "-".join(map(str, one.values())))
def test_every_method_learns_draws_and_starts_a_classifier(settings, run):
    assert pretrain(**settings).restarts == 0
    scores = json.loads(run("evaluate", "data", "--checkpoint", "pre.npz", "--json").stdout)
    pixels = np.array([Image.open(path) for path in Path("data/test").glob("*/*")]) / 255
    assert (scores["images"], scores["split"]) == (12, "test")
    assert scores["squared_error"] < 0.9 * pixels.var(axis=0).sum()
    nats = [value for name, value in scores.items() if name.startswith("nats")]
    assert len(nats) == {"rbm": 1, "vae": 2, "draw": 1}.get(settings["method"], 0)
    assert all(20 < value < 64 * np.log(2) for value in nats)

    run("sample", "data/test", "--out", "copies.png")
    run("sample", "--count", 4, status=2 if settings["method"] == "autoencoder" else 0)
    run("inspect", "pre.npz", "--filters", "filters.png")
    imagerec.train("data", init="pre.npz", lr=0.02, epochs=30)
    assert imagerec.evaluate("data").accuracy == 1
    imagerec.export("model.onnx")
    best = onnx_probabilities(onnx.load("model.onnx"), np.round(pixels[..., None] * 255)).max(1)
    expected = [one.probability for one in imagerec.predict(Path("data/test").glob("*/*"))]
    assert_allclose(best, expected, atol=1e-4)


@pytest.mark.parametrize("method", ["dbn", "autoencoder"])
def test_stages_and_chains_resume_exactly_on_any_number_of_cores(method):
    settings = {"method": method, "epochs": 4, "shard_size": 4}
    pretrain("whole.npz", **settings, threads=1)
    with pytest.raises(KeyboardInterrupt):
        pretrain(**settings, threads=2, monitor=Interrupter(0.7))
    imagerec.pretrain("data", resume=True)
    assert Path("pre.npz").read_bytes() == Path("whole.npz").read_bytes()


@pytest.mark.parametrize(
    ("method", "lr"), [("vae", 1e6), ("gaussian-rbm", 1e6), ("rbm", 1e6), ("autoencoder", 10)]
)
def test_the_guard_covers_pretraining(method, lr):
    assert pretrain(method=method, lr=lr).restarts == 1


def test_pretraining_takes_any_folder_but_never_reads_test():
    assert pretrain(method="rbm", epochs=1).images == 60
    assert imagerec.pretrain("data/train/cat", method="rbm", epochs=1).images == 20
    assert imagerec.evaluate_generator("data/train/cat").excluded == 16
    with pytest.raises(ImagerecError, match="knows no classes"):
        imagerec.evaluate("data", "pre.npz")


def test_manifold_and_animation():
    pretrain(method="vae", code=2, epochs=1)
    imagerec.sample("plane.png", manifold=True, count=9)
    pretrain(method="draw", epochs=1)
    imagerec.sample("steps.gif", count=4)
    with Image.open("plane.png") as plane, Image.open("steps.gif") as steps:
        assert (plane.size, steps.n_frames) == ((268, 268), 3)
    with pytest.raises(SettingsError, match="--method vae --code 2"):
        imagerec.sample("plane.png", manifold=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "Choose a --method"),
        ({"method": "vae", "sampler": "cd"}, "--sampler would have no effect"),
        ({"method": "vae", "model": "cnn"}, "--model would have no effect"),
        ({"method": "rbm", "hidden": [4, 4]}, "one width"),
        ({"method": "gaussian-rbm", "sampler": "perturb-and-map"}, "binary"),
    ],
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(SettingsError, match=message):
        imagerec.pretrain("data", **settings)


def test_embed_writes_the_features_behind_the_prediction(run):
    imagerec.train("data", epochs=2)
    run("embed", "data/test")
    run("embed", "data/test", "--out", "features.csv")
    with np.load("features.npz") as file:
        paths, features = file["paths"].tolist(), file["features"]
    head = imagerec.load("model.npz").classifier.network.layers[-1]
    labels = [CLASSES[n] for n in (features @ head.weight.value + head.bias.value).argmax(1)]
    assert labels == [one.label for one in imagerec.predict(paths)]
    _, *rows = csv.reader(Path("features.csv").read_text().splitlines())
    assert_allclose(np.array([row[1:] for row in rows], float), features, rtol=1e-5)
    assert "is an input" in run("embed", "data/test", "--out", "model.npz", status=1).stderr


def test_unlabelled_images_are_recorded_as_seen_but_never_those_validated_on():
    write_classes("extra", 10, seed=2, side=8)
    shutil.copytree("data/train", "extra/copies")
    imagerec.train("data", unlabelled="extra", epochs=2)
    model = imagerec.load("model.npz")
    assert (len(model.train_hashes), len(model.val_hashes)) == (48 + 30, 12)


def test_unlabelled_images_help_with_ten_labels_a_class():
    sample = REPOSITORY / "data"
    for folder in (sample / "train").iterdir():
        Path("few", folder.name).mkdir(parents=True)
        for file in sorted(folder.iterdir())[:10]:
            shutil.copy(file, Path("few", folder.name))
    accuracies, alike = [], {"optimizer": "adamw", "epochs": 40, "shift": 0, "zoom": 0}
    for unlabelled in (None, sample):
        imagerec.train("few", unlabelled=unlabelled, val_fraction=0, **alike)
        accuracies.append(imagerec.evaluate(sample).accuracy)
    assert accuracies[1] > accuracies[0]


def test_a_few_unlabelled_images_do_not_starve_the_labelled_ones():
    write_classes("many", 100, contrast=40)
    write_classes("extra", 1, seed=2, contrast=40)
    settings = {"epochs": 3, "shift": 0, "zoom": 0, "cutout": 0}
    assert imagerec.train("many", unlabelled="extra", **settings).val_accuracy > 0.95


def test_a_generator_is_no_baseline():
    pretrain(method="rbm", epochs=1)
    with pytest.raises(ImagerecError, match="--baseline takes a classifier"):
        imagerec.train("data", baseline="pre.npz", epochs=10**9)


def test_the_summary_counts_only_the_images_that_were_trained_on(run):
    write_classes("twenty", 10, ("a", "b"))
    assert "on 16 images" in run("pretrain", "twenty", "--method", "rbm", "--epochs", 1).stdout
