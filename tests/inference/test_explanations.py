"""`explain`, `inspect` and `export`, for every kind of classifier."""

import json

import numpy as np
import onnx
import pytest
from gradients import random_network
from helpers import save
from networks import IMAGE
from numpy.testing import assert_allclose
from PIL import Image
from references import onnx_probabilities

import imagerec
from imagerec.inference.attribution import evidence
from imagerec.inference.filters import Deconvolution, first_filters
from imagerec.models.classifier import Classifier
from imagerec.models.heads.single_label import SingleLabel
from imagerec.nn.activations import Relu
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.pooling import MaxPool
from imagerec.runtime.threads import ThreadPool

PATCH = np.s_[6:18, 36:50]


@pytest.fixture(params=["mlp", "cnn", "resnet18", "resnet50 fine-tuned", "dinov2-small"])
def patch_model(request, backbone):
    """A model of images whose class is decided by one bright patch."""
    random = np.random.default_rng(0)
    for n in range(80):
        pixels = random.integers(40, 80, (42, 56, 3), np.uint8)
        pixels[PATCH] += np.uint8(170 * (n % 2))
        save(f"data/{('plain', 'marked')[n % 2]}/{n}.png", pixels)
    model, *fine_tuned = request.param.split()
    settings = {"model": model, "epochs": 8} | ({"width": 8} if model == "cnn" else {})
    settings |= {"size": "56x42"} if model in ("mlp", "cnn") else backbone(model) | {"lr": 0.02}
    settings |= {"fine_tune": True} if fine_tuned else {}
    assert imagerec.train("data", **settings).val_accuracy == 1


def test_explain_inspect_and_export(patch_model, run):
    explanation = imagerec.explain("data/marked/1.png")
    inside = np.zeros((42, 56), bool)
    inside[PATCH] = True
    assert explanation.label == "marked"
    assert inside.flat[explanation.heat.argmax()]
    assert explanation.heat[inside].mean() > 3 * explanation.heat[~inside].clip(0).mean()

    summary = json.loads(run("inspect", "--json", "--filters", "filters.png").stdout)
    with np.load("model.npz") as stored, Image.open("filters.png") as sheet:
        assert summary["parameters"] == sum(stored[k].size for k in stored if "network" in k)
        assert np.asarray(sheet).std() > 10

    run("export", "model.onnx")
    exported, paths = onnx.load("model.onnx"), [f"data/marked/{n}.png" for n in (1, 3, 5)]
    images = np.stack([np.asarray(Image.open(path)) for path in paths])
    expected = [dict(one.top)["marked"] for one in imagerec.predict(paths, top_k=2)]
    tolerance = 0.01 if imagerec.load("model.npz").classifier.has_engine else 1e-4
    assert_allclose(onnx_probabilities(exported, images)[:, 0], expected, atol=tolerance)
    metadata = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    assert metadata["classes"] == ["marked", "plain"]
    assert metadata["preprocessing"]["resize"] == "stretch"


def test_inspect_counts_by_hand(project, run):
    summary = imagerec.inspect()
    weights = [
        layer.weight.size
        for layer in imagerec.load("model.npz").classifier.network.layers
        if isinstance(layer, Dense)
    ]
    assert summary.multiply_adds == 144 * 128 + sum(weights)
    assert (summary.training_images, summary.validation_images) == (72, 18)
    assert "3 classes: cat, dog, fox" in run("inspect", "model.npz").stdout
    assert first_filters(imagerec.load("model.npz").classifier.network).shape[1:] == (12, 12, 1)


def test_deconvolution_follows_the_pooling_switches():
    first, last = Conv(1, size=1), Conv(1, size=1)
    network = random_network([Planes(), first, Relu(), MaxPool(), last, Relu()], (4, 4, 1))
    first.weight.value[...], last.weight.value[...] = 2, 3
    image = np.arange(16.0).reshape(4, 4, 1)
    patch, projection = Deconvolution(network, last).view(image, 1, 0, 0)
    assert patch[..., 0].tolist() == [[8, 9], [12, 13]]
    assert projection[..., 0].tolist() == [[0, 0], [0, 6]]
    last.weight.value[...] = -3  # A negative signal does not pass back through ReLU.
    assert not Deconvolution(network, last).view(image, 1, 0, 0)[1].any()


def test_pictures_from_the_command_line(project, run):
    run("train", "data", "--model", "cnn", "--width", 8, "--depth", 1, "--epochs", 2)
    run("inspect", "--filters", "deep.png", "--data", "data/test")
    assert "\tfox\t" in run("explain", "data/test/cat/1-000.png", "--label", "fox").stdout
    with Image.open("deep.png") as sheet, Image.open("explanation.png") as heat:
        assert sheet.size == (12 * 88 + 4, 8 * 88 + 4)
        assert np.asarray(heat).std() > 10
    unknown = run("inspect", "--filters", "a.png", "--data", "data", "--layer", 2, status=2)
    assert "No convolution" in unknown.stderr


def test_the_evidence_of_a_linear_model_adds_up_to_the_labels_lead():
    network = random_network([Flatten(), Dense(3)], IMAGE)
    classifier = Classifier(network, SingleLabel(list("abc")), flip=True)
    image = np.random.default_rng(0).random(IMAGE) / 2
    blank = np.broadcast_to(np.median(image, axis=(0, 1)), IMAGE)
    change = np.subtract(*classifier.logits(np.stack([image, blank])))
    heat = evidence(classifier, image, 1, ThreadPool(1))
    assert heat.sum() == pytest.approx(change[1] - change.mean(), rel=0.01)
