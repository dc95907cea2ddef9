import csv
import json
import pickle
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
from helpers import REPOSITORY, save, write_classes
from PIL import Image

import imagerec

BLANK, USUAL = "blank.png", "data/test/cat/1-000.png"
RELEASED = "--checkpoint", REPOSITORY / "tests/checkpoint/format-1/cnn.npz"


@pytest.fixture(autouse=True)
def _blank():
    save(BLANK, np.full((12, 12), 255, np.uint8))


def test_predict_flags_and_names_an_unfamiliar_image(project, run):
    result = run("predict", USUAL, BLANK)
    assert [len(line.split("\t")) for line in result.stdout.splitlines() if "\t\t" not in line] == [
        3,
        3,
    ]
    assert result.stderr.startswith("Unfamiliar: blank.png\nUnlike the training images: 1 of 2")
    assert "changed" not in result.stderr
    assert not run("predict", USUAL).stderr
    usual, blank = map(json.loads, run("predict", USUAL, BLANK, "--json").stdout.splitlines())
    assert list(usual.items())[-2:] == [("unfamiliar", False), ("guess", None)]
    assert blank["unfamiliar"] is True
    assert blank["label"]


def test_its_label_is_withheld_on_request(project, run):
    guess = next(imagerec.predict(BLANK, min_confidence=0)).label
    lines = run("predict", USUAL, BLANK, "--csv", "--min-confidence", 0.01).stdout.splitlines()
    assert [[row[1], *row[3:]] for row in csv.reader(lines)] == [
        ["label", "unfamiliar", "guess"],
        ["cat", "false", ""],
        ["", "true", guess],
    ]
    run("predict", BLANK, "--sort-into", "out", "--threshold", "cat=0")
    assert Path("out/unsure", BLANK).exists()


def test_a_prediction_unpacks_into_five_fields(project):
    prediction = pickle.loads(pickle.dumps(next(imagerec.predict(BLANK, min_confidence=0.01))))
    path, label, _, top, error = prediction
    assert (path, label, error) == (BLANK, None, None)
    assert (prediction.unfamiliar, prediction.guess) == (True, top[0].label)


def test_changed_data_is_reported_and_gated(project, run):
    assert "Gate passed" in run("evaluate", "data", "--max-unfamiliar", 0.2, "--markdown").stdout
    assert "needs 100 new" in run("evaluate", "data", "--max-unfamiliar", 0.01, status=3).stderr
    for file in Path("data/test/dog").iterdir():
        save(file, np.full((12, 12), 255, np.uint8))
    options = "--max-unfamiliar", 0.2, "--json", "--report", "r.html"
    result = run("evaluate", "data", *options, status=3)
    found = json.loads(result.stdout)
    assert found["unfamiliar"] == len(found["unfamiliar_images"]) / 24 >= 1 / 3
    assert "test/dog/1-000.png" in found["unfamiliar_images"]
    for text in (result.stderr, Path("r.html").read_text(), run("predict", "data/test").stderr):
        assert "The data has changed" in text
    assert imagerec.evaluate("data/train", include_seen=True).familiarity.images < 30


def test_a_released_model_has_no_summary(project, run):
    assert json.loads(run("predict", BLANK, *RELEASED, "--json").stdout)["unfamiliar"] is None
    assert json.loads(run("evaluate", "data", *RELEASED, "--json").stdout)["unfamiliar"] is None
    gated = run("evaluate", "data", *RELEASED, "--max-unfamiliar", 1, status=3)
    assert "cannot be measured" in gated.stderr
    assert "Train the model" in run("export", "m.onnx", *RELEASED, "--unfamiliar", status=1).stderr


@pytest.mark.parametrize("model", ["mlp", "cnn", "resnet18", "dinov2-small"])
def test_the_export_flags_the_same_images(backbone, model):
    settings = {"model": model} if model in ("mlp", "cnn") else backbone(model)
    write_classes("data", 15)
    imagerec.train("data", epochs=1, flip=True, **settings | {"size": 28})
    imagerec.export("m.onnx", unfamiliar=True)
    height, width, channels = imagerec.inspect().input
    usual = [
        np.array(Image.open(path).resize((width, height)))
        for path in write_classes("new", 2, seed=1)
    ]
    images = np.array([*usual, *(255 - one.T for one in usual), 0 * usual[0]])
    expected = [one.unfamiliar for one in imagerec.predict(list(images))]
    assert set(expected) == {True, False}

    batch = images[..., None].repeat(channels, axis=3).astype(np.float32)
    network = cv2.dnn.readNetFromONNX("m.onnx")
    network.setInput(batch)
    _, flags = onnxruntime.InferenceSession("m.onnx").run(None, {"images": batch})
    assert flags.ravel().tolist() == network.forward("unfamiliar").ravel().tolist() == expected
