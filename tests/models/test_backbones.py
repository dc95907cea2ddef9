import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import CLASSES, write_classes
from numpy.testing import assert_allclose
from references import onnx_probabilities
from tiny_backbones import FAMILIES, make_weights, reference_features

import imagerec
from imagerec import ImagerecError, SettingsError
from imagerec.models.backbones.dino import bicubic
from imagerec.models.model import Model
from imagerec.nn.combinators import Slowed, chain
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings
from imagerec.training.optimizer import Optimizer

IMAGES = np.random.default_rng(0).integers(0, 256, (2, 42, 56, 3), np.uint8)


@pytest.fixture(autouse=True)
def _data():
    write_classes("data", 10)


@pytest.mark.parametrize("model", FAMILIES)
def test_frozen_features_match_a_plain_implementation(backbone, model, tmp_path):
    imagerec.train("data", **backbone(model))
    shutil.rmtree(model)  # The checkpoint holds everything.
    checkpoint = imagerec.load("model.npz")
    expected = reference_features(FAMILIES[model], make_weights(FAMILIES[model]), IMAGES)
    in_numpy = chain(checkpoint.classifier.network.stem, IMAGES, Run())[0]
    for features in (in_numpy, checkpoint.classifier.stem(IMAGES)):  # The weights have 8 bits.
        assert np.linalg.norm(features - expected) < 0.08 * np.linalg.norm(expected)
    assert tmp_path.name not in json.dumps(checkpoint.settings)


def test_bicubic_resampling_by_hand():
    assert_allclose(bicubic(3, 3), np.eye(3), atol=1e-12)
    assert_allclose(bicubic(4, 2)[0], [0.5, 0.59375, -0.09375, 0])


@pytest.mark.parametrize("stages", [1, 4])
def test_fine_tuning_changes_the_chosen_stages_alone(backbone, stages):
    settings = backbone("resnet18") | {"fine_tune": True, "stages": stages}
    assert imagerec.train("data", **settings, lr=0.01, epochs=15).val_accuracy == 1
    trained = [
        one for one in imagerec.load("model.npz").classifier.network.trained if one.value.ndim == 4
    ]
    assert len(trained) == {1: 3, 4: 14}[stages]
    published = make_weights(FAMILIES["resnet18"])["layer4.0.downsample.0.weight"]
    assert np.corrcoef(trained[-1].stored().ravel(), published.ravel())[0, 1] > 0.8
    assert (trained[-1].stored() != published).all()


def test_features_are_computed_once(backbone, monkeypatch):
    counts, stem = [], Model.stem
    monkeypatch.setattr(Model, "stem", lambda model, x: counts.append(len(x)) or stem(model, x))
    settings = backbone("resnet18")
    assert imagerec.train("data", **settings).val_accuracy == 1
    imagerec.train("data", **settings, seed=1, epochs=2, folds=2)
    assert sum(counts) == 30
    write_classes("data", (0, 0, 0, 4), (*CLASSES, "owl"), seed=1)
    imagerec.train("data", init="model.npz", epochs=2)
    assert sum(counts) == 34


def test_bad_weights_get_a_fix(backbone):
    settings, wrong = backbone("resnet18"), backbone("resnet50")["weights"]
    Path("cut.safetensors").write_bytes(Path("resnet18/model.safetensors").read_bytes()[:-99])
    for weights, message in [
        (wrong, r"conv1.weight has shape \(4, 3, 7, 7\), not \(8, 3, 7, 7\)"),
        (backbone("dinov2-small")["weights"], "no array conv1.weight"),
        ("cut.safetensors", "not a whole safetensors file"),
        ("nowhere", "does not exist"),
    ]:
        with pytest.raises(ImagerecError, match=f"{message}.*--weights takes"):
            imagerec.train("data", **settings | {"weights": weights})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "dinov2-small", "size": 100}, "multiple of 14"),
        ({"model": "resnet18", "stages": 1}, "--fine-tune is not set"),
    ],
)
def test_settings_that_do_not_fit(settings, message):
    with pytest.raises(SettingsError, match=message):
        imagerec.train("data", **settings)


def test_slowed_layers_learn_at_their_share_of_the_rate(random):
    network = Network([Slowed([Dense(2)], 0.1), Dense(2)], (3,))
    network.initialise(random)
    before = network.values.copy()
    Optimizer(network, Settings()).step([np.ones_like(before)], 0.01, 0, ThreadPool(1))
    for parameter in network.trained:
        rate = 0.001 if parameter.name.startswith("0.") else 0.01
        assert_allclose((before - network.values)[parameter.span], rate, rtol=1e-3)


def test_fine_tuning_dino_refines_its_last_block_and_exports(backbone):
    imagerec.train("data", **backbone("dinov2-small"), fine_tune=True, stages=1, epochs=5)
    classifier = imagerec.load("model.npz").classifier
    matrices = [one for one in classifier.network.trained if one.value.ndim == 2]
    assert len(matrices) == 4 + 1
    published = make_weights(FAMILIES["dinov2-small"])["encoder.layer.1.mlp.fc1.weight"]
    assert 0 < np.abs(matrices[2].stored() - published).max() < 0.1 * published.std()
    imagerec.export("model.onnx")
    expected = classifier.head.probabilities(classifier.network(IMAGES, Run())[0])
    assert_allclose(onnx_probabilities(onnx.load("model.onnx"), IMAGES), expected, atol=1e-4)
