"""The real backbones against their publishers' code. The first run downloads 240 MB."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from huggingface_hub import try_to_load_from_cache  # Finds the user's cache before tests hide it.
from numpy.testing import assert_allclose
from published_features import FILE, picture
from references import onnx_probabilities

from imagerec.errors import WeightsUnavailable
from imagerec.models.backbones.published import BACKBONES
from imagerec.models.backbones.weights import WEIGHTS_FILE
from imagerec.models.classifier import Classifier
from imagerec.models.export import to_onnx
from imagerec.models.family import Task
from imagerec.models.heads.single_label import SingleLabel
from imagerec.nn.combinators import chain
from imagerec.nn.layer import Run
from imagerec.nn.network import Network
from imagerec.settings.values import Settings

IMAGE, LARGEST_DOWNLOAD = picture(), 200e6


def classifier(name, **changes):
    settings, random = replace(Settings(), hidden=(), **changes), np.random.default_rng(0)
    design = BACKBONES[name].design(settings, Task(100, 3, IMAGE.shape[1:]))
    network = Network(design.layers, IMAGE.shape[1:])
    try:
        design.prepare(network, IMAGE, random)
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    network.initialise(random)
    return Classifier(network, SingleLabel(list("abc")))


def error(features, name):
    with np.load(FILE) as published:
        expected = published[name][: features.shape[1]].astype(float)
    return np.linalg.norm(features[0] - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("name", BACKBONES)
def test_the_engine_is_close_to_the_published_features(name):
    release = BACKBONES[name].release
    cached = try_to_load_from_cache(release.repository, WEIGHTS_FILE, revision=release.revision)
    if release.size > LARGEST_DOWNLOAD and not cached:
        pytest.skip(f"{name} is large, so it is tested only where it has been used.")
    assert error(classifier(name).stem(IMAGE), name) < 0.12


@pytest.mark.parametrize("name", ["resnet18", "resnet50", "dinov2-small"])
def test_unrounded_weights_give_the_published_features(name):
    stages = 4 if name.startswith("resnet") else 12
    layers = classifier(name, fine_tune=True, stages=stages).network.layers[:-1]
    assert error(chain(layers, IMAGE, Run())[0], name) < 1e-3


@pytest.mark.parametrize("name", ["resnet18", "dinov2-small"])
def test_exports_run_in_onnx_runtime_and_opencv(name, random):
    model = classifier(name)
    last = model.network.layers[-1].weight
    last.value[...] = random.normal(0, 0.01, last.shape)
    logits = model.network(IMAGE, Run())[0]
    exported = onnx_probabilities(onnx.load_from_string(to_onnx(model, {})), IMAGE)
    assert_allclose(exported, model.head.probabilities(logits), atol=1e-3)
