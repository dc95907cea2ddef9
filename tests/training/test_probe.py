import importlib
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import save, write_classes

import imagerec
from imagerec.training import probe

HEADS = {"linear": {}, "hidden": {"hidden": 16}, "fine-tuned": {"fine_tune": True, "stages": 1}}


@pytest.fixture
def folded(monkeypatch):
    """Collects each probe's accuracy out of fold, or None if it has no folds."""
    accuracies = []

    def watched(plan, feed, job):
        logits = probe.prepare_probe(plan, feed, job)
        accuracies.append(
            None if logits is None else np.mean(logits.argmax(1) == feed.images.targets)
        )
        return logits

    monkeypatch.setattr(importlib.import_module("imagerec.training.fit"), "prepare_probe", watched)
    return accuracies


def accuracy(folder):
    return np.mean([one.label in str(one.path).split("/") for one in imagerec.predict(folder)])


@pytest.mark.parametrize("head", ["linear", "hidden"])
def test_random_labels_are_learned_but_score_as_chance_out_of_fold(backbone, random, folded, head):
    for n, pixels in enumerate(random.integers(0, 256, (90, 6, 8, 3), np.uint8)):
        save(f"data/class{n % 2}/{n}.png", pixels)
    imagerec.train("data", **backbone("dinov2-small"), **HEADS[head], val_fraction=0)
    assert accuracy("data") > 0.7 > folded[0] > 0.25


@pytest.mark.parametrize(("lr", "restarts"), [(0.01, 0), (1e30, 1)])
@pytest.mark.parametrize("head", HEADS)
def test_every_head_trains_at_a_usual_rate_and_recovers_from_a_wild_one(
    backbone, folded, head, lr, restarts
):
    write_classes("data", 15)
    write_classes("new", 5, seed=1)
    if restarts:  # Without a mistake to make, huge weights would have no loss.
        shutil.move(min(Path("data/cat").iterdir()), "data/dog/mislabelled.png")
    result = imagerec.train("data", **backbone("dinov2-small"), **HEADS[head], lr=lr)
    assert result.restarts == restarts
    assert min([accuracy("new"), *folded]) > 0.9


def test_one_image_of_each_class_is_enough(backbone):
    write_classes("data", 1)
    imagerec.train("data", **backbone("dinov2-small"), val_fraction=0)
    assert accuracy("data") == 1


def test_init_keeps_what_the_new_images_do_not_contradict(backbone):
    write_classes("data", 15)
    imagerec.train("data", **backbone("dinov2-small"))
    before = imagerec.load("model.npz").classifier.network.layers[-1].weight.value
    write_classes("more", 2, seed=1)
    imagerec.train("more", init="model.npz", val_fraction=0)
    after = imagerec.load("model.npz").classifier.network.layers[-1].weight.value
    features = imagerec.embed("more").features
    unseen = np.eye(len(before)) - np.linalg.pinv(features) @ features
    assert np.corrcoef((unseen @ before).ravel(), (unseen @ after).ravel())[0, 1] > 0.8
    assert accuracy("data") == 1


@pytest.mark.parametrize(
    ("each", "classes", "most"), [(1, 3, 0), (1, 8, 0), (2, 8, 0.3), (3, 8, 0.3)]
)
def test_a_few_noise_images_do_not_leak_their_labels(backbone, random, folded, each, classes, most):
    for n, pixels in enumerate(random.integers(0, 256, (each * classes, 42, 56, 3), np.uint8)):
        save(f"data/class{n % classes}/{n}.png", pixels)
    imagerec.train("data", **backbone("dinov2-small"))
    assert folded[0] <= most
