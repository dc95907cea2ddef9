import time
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, REPOSITORY, Notes, weights, write_classes

import imagerec
from imagerec import ImagerecError

SAMPLE = REPOSITORY / "data"


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"lr": 0.01},
        {"hidden": "none"},
        {"hidden": [16, 8], "activation": "tanh", "dropout": 0.2},
        {"activation": "sigmoid", "pca": 8, "whiten": 1},
        {"optimizer": "sgd", "schedule": "cosine", "pca": 0},
        {"flip": True, "shift": 0.1, "zoom": 0.1, "cutout": 0.2, "brightness": 0.2},
        {"flip": True, "size": "8x10", "color": "rgb"},
    ],
)
def test_learns_from_twenty_images(settings):
    write_classes("data/train", 7)
    write_classes("data/test", 10, seed=1)
    assert imagerec.train("data", **settings).restarts == 0
    assert imagerec.evaluate("data").accuracy >= 0.9


def test_weights_depend_on_the_seed_and_content_alone():
    paths = write_classes("data", 30)
    settings = {"epochs": 3, "dropout": 0.1, "shift": 0.1, "shard_size": 8}
    imagerec.train("data", "one.npz", threads=1, **settings)
    for n, path in enumerate(reversed(paths)):
        path.rename(path.with_name(f"renamed{n}.png"))
    imagerec.train("data", "three.npz", threads=3, cache=False, **settings)
    imagerec.train("data", "other.npz", seed=1, **settings)
    assert Path("one.npz").read_bytes() == Path("three.npz").read_bytes()
    assert (weights("one.npz") != weights("other.npz")).any()


@pytest.fixture(scope="module")
def default_accuracy(tmp_path_factory):
    out = tmp_path_factory.mktemp("default") / "model.npz"
    assert imagerec.train(SAMPLE, out, cache=False).restarts == 0
    return imagerec.evaluate(SAMPLE, out).accuracy


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
@pytest.mark.parametrize("lr", [10, 1e6, 1e30])
def test_the_guard_rescues_a_wild_rate(default_accuracy, optimizer, lr):
    result = imagerec.train(SAMPLE, lr=lr, optimizer=optimizer, monitor=(notes := Notes()))
    assert result.restarts >= 1
    assert "Restarting with fresh weights" in notes.text
    assert imagerec.evaluate(SAMPLE).accuracy >= default_accuracy - 0.03 > 0.75


def test_when_every_try_fails_the_old_checkpoint_stays(project, run):
    before = Path("model.npz").read_bytes()
    result = run("train", "data", "--weight-decay", "1e30", "--max-restarts", 2, status=1)
    assert "diverged after 2 restarts" in result.stderr
    assert Path("model.npz").read_bytes() == before
    assert [path.name for path in Path().glob("*model*")] == ["model.npz"]


def test_early_stopping_keeps_the_best_weights():
    write_classes("data", 30, contrast=12)
    result = imagerec.train("data", epochs=200, patience=3, schedule="constant", warmup=0)
    history = imagerec.load("model.npz").history
    best = max(history, key=lambda record: (record["val_balanced_accuracy"], -record["val_loss"]))
    assert len(history) == best["epoch"] + 3 < 200
    assert result.val_accuracy == best["val_accuracy"]
    imagerec.train("data", "short.npz", epochs=best["epoch"], schedule="constant", warmup=0)
    assert (weights() == weights("short.npz")).all()


def test_a_rare_class_is_not_sacrificed():
    write_classes("data/train", (300, 12), CLASSES[:2], contrast=14)
    write_classes("data/test", 100, CLASSES[:2], seed=1, contrast=14)
    recalls = []
    for settings in ({}, {"balance": False}):
        imagerec.train("data", hidden="none", pca=4, **settings)
        recalls.append(imagerec.evaluate("data").classes["dog"].recall)
    assert recalls[0] > recalls[1] + 0.15


def test_a_time_budget_runs_the_whole_schedule(project, monkeypatch):
    ticks = iter(np.arange(0, 1e4, 0.05).tolist())
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    result = imagerec.train("data", time="1m")
    assert result.seconds == pytest.approx(60, rel=0.05)
    assert result.val_accuracy == 1


def test_init_keeps_old_classes_by_name_and_adds_new_ones(project):
    write_classes("more", 30, (*CLASSES, "ant"), seed=3)
    imagerec.train("more", "barely.npz", init="model.npz", epochs=1, lr=1e-9)
    before, after = (
        imagerec.load(path).classifier.network.layers[-1].weight.value
        for path in ("model.npz", "barely.npz")
    )
    np.testing.assert_allclose(after[:, 1:], before, atol=1e-6)
    assert imagerec.train("more", init="model.npz").val_accuracy == 1


@pytest.mark.parametrize(
    ("settings", "optimizer"),
    [
        ({}, "muon"),
        ({"lr": 0.01, "hidden": [300]}, "muon"),
        ({"lr": 0.001}, "muon"),
        ({"hidden": [512, 256]}, "adamw"),
        ({"hidden": []}, "adamw"),
        ({"pca": 0}, "adamw"),
        ({"batch_size": 16}, "adamw"),
    ],
)
def test_the_mlp_takes_muon_only_where_it_pays(project, settings, optimizer):
    imagerec.train("data", epochs=1, **settings)
    assert imagerec.inspect().settings["optimizer"] == optimizer


def test_a_network_too_large_for_memory_is_refused(project):
    with pytest.raises(ImagerecError, match="GB is available"):
        imagerec.train("data", hidden=[10**6, 10**6])


@pytest.mark.parametrize(
    ("counts", "settings"),
    [
        ((5, 5), {"epochs": 1, "lr": 1e30}),
        ((140, 20), {"hidden": [16, 16], "batch_size": 8, "epochs": 2, "lr": 3}),
    ],
)
def test_the_guard_judges_the_final_weights_of_a_short_run(counts, settings):
    write_classes("data", counts, CLASSES[:2])
    result = imagerec.train("data", **settings)
    assert (result.restarts, result.validation.balanced_accuracy) == (1, 1)


def test_unreadable_files_are_named_and_tolerated_within_limits():
    write_classes("data", 8)
    Path("data/cat/empty.png").touch()
    Path("data/dog/link.jpg").symlink_to("gone.jpg")
    result = imagerec.train("data", epochs=1, monitor=(notes := Notes()))
    assert (result.images, len(result.unreadable)) == (24, 2)
    assert "data/cat/empty.png: the file is empty" in notes.text
    with pytest.raises(ImagerecError, match="--strict"):
        imagerec.train("data", strict=True)
    Path("data/cat/third.png").touch()
    with pytest.raises(ImagerecError, match="11% of the data"):
        imagerec.train("data")
    Path("data/owl").mkdir()
    Path("data/cat/third.png").rename("data/owl/a.png")
    with pytest.raises(ImagerecError, match="no image of 'owl'"):
        imagerec.train("data")


def test_a_low_rate_still_learns(default_accuracy):
    assert imagerec.train(SAMPLE, lr=0.001).restarts == 0
    assert imagerec.evaluate(SAMPLE).accuracy >= default_accuracy - 0.03
