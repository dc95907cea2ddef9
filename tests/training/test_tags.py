"""Several tags an image, through every command."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import interrupt, save
from numpy.testing import assert_allclose
from references import onnx_probabilities

import imagerec
from imagerec import ImagerecError

TAGS = ("mould", "rust", "scab")


@pytest.fixture(autouse=True)
def tagged():
    """Each tag is a bright band of its own. Return each file's tags."""
    random, tagged = np.random.default_rng(0), {}
    for n, has in enumerate(list(product((0, 1), repeat=3)) * 15):
        pixels = random.integers(0, 100, (12, 12), np.uint8)
        pixels += np.repeat(has, 4).astype(np.uint8)[:, None] * 150
        tagged[save(f"data/{n}.png", pixels)] = [
            tag for tag, one in zip(TAGS, has, strict=True) if one
        ]
    rows = (f"{path.name},{';'.join(tags)}" for path, tags in tagged.items())
    Path("tags.csv").write_text("\n".join(["path,tags", *rows]))
    return tagged


@pytest.mark.parametrize("model", ["mlp", "cnn", "dinov2-small"])
def test_every_model_learns_tags(model, backbone, tagged, run):
    layers = [{"type": "conv", "channels": 4}, {"type": "relu"}]
    own = {"mlp": {}, "cnn": {"layers": layers, "optimizer": "adamw", "epochs": 30}}
    settings = {"model": model} | own[model] if model in own else backbone(model)
    result = imagerec.train("data", labels="tags.csv", **settings)
    assert result.classes == list(TAGS) and result.validation.micro_f1 > 0.95
    scores = json.loads(run("evaluate", "data", "--labels", "tags.csv", "--json").stdout)
    assert scores["mean_average_precision"] > 0.95
    answers = list(imagerec.predict(tagged))
    assert np.mean([[*one.labels] == tagged[Path(one.path)] for one in answers]) > 0.9
    if model != "dinov2-small":
        imagerec.export("model.onnx")
        pixels = np.zeros((1, *imagerec.load("model.npz").preprocessing.shape), np.uint8)
        (expected,) = imagerec.predict(pixels)
        exported = onnx_probabilities(onnx.load("model.onnx"), pixels)
        assert_allclose(exported[0], [*expected.probabilities.values()], atol=1e-4)


def test_the_summary_the_audit_and_resuming(run):
    trained = json.loads(run("train", "data", "--labels", "tags.csv", "--json").stdout)
    assert trained["val_micro_f1"] == trained["val_accuracy"] == 1
    assert "Learned 3 tags" in run("train", "data", "--labels", "tags.csv", "--epochs", 6).stdout
    whole = Path("model.npz").read_bytes()
    interrupt(labels="tags.csv", epochs=6)
    imagerec.train("data", labels="tags.csv", resume=True)
    assert Path("model.npz").read_bytes() == whole
    assert imagerec.check("data", labels="tags.csv").counts == {"train": dict.fromkeys(TAGS, 60)}


def test_a_picture_in_several_class_folders_has_all_their_tags(tagged):
    for path, tags in tagged.items():
        for tag in tags:
            Path("folders", tag).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, Path("folders", tag, f"{tag}-{path.name}"))
    result = imagerec.train("folders", multi_label=True)
    assert (result.images, result.val_accuracy) == (105, 1)
    assert imagerec.evaluate("folders").accuracy == 1
    with pytest.raises(ImagerecError, match="--multi-label would have no effect"):
        imagerec.ImageClassifier(multi_label=True).fit(list(tagged), [0, 1] * 60)
