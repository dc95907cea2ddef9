from pathlib import Path

import numpy as np
import pytest
from helpers import save, weights, write_classes

import imagerec
from imagerec import ImagerecError
from imagerec.models.cnn import Cnn
from imagerec.models.family import Task
from imagerec.nn.network import Network
from imagerec.settings.values import Settings

SMALL = {"model": "cnn", "width": 8}


@pytest.mark.parametrize("optimizer", ["muon", "adamw", "sgd"])
def test_learns_a_texture_wherever_it_is(optimizer):
    random = np.random.default_rng(0)
    for n in range(120):
        pixels = random.integers(0, 60, (16, 20), np.uint8)
        top, left = random.integers(0, 10, 2)
        pixels[top : top + 6 : 1 + n % 2, left : left + 6 : 2 - n % 2] += 180
        save(f"data/{('upright', 'level')[n % 2]}/{n}.png", pixels)
    result = imagerec.train("data", **SMALL, optimizer=optimizer, epochs=12)
    assert (result.val_accuracy, result.restarts) == (1, 0)


@pytest.mark.parametrize("side", [1, 3, 16, 28, 33, 64, 128, 256])
def test_the_default_network_ends_on_a_few_positions(side):
    task = Task(1000, 2, (side, side, 3))
    network = Network(Cnn().design(Cnn().defaults(Settings(), task), task).layers, task.shape)
    height, width, *_ = network.outputs[network.layers[-3]]
    assert height * width <= 25


def default_width(images, shape, **settings):
    return Cnn().defaults(Settings.read(settings), Task(images, 2, shape)).width


def test_the_width_grows_with_the_images_and_their_values():
    by_count = [default_width(images, (32, 32, 3)) for images in (100, 10_000, 1_000_000)]
    by_values = [default_width(10_000, shape) for shape in ((24, 24, 1), (24, 24, 3), (40, 40, 3))]
    assert by_count == sorted(set(by_count))
    assert by_values == sorted(set(by_values))


def test_a_deeper_network_starts_narrower_unless_fine_patches_deepen_it():
    usual = default_width(10_000, (32, 32, 3))
    assert default_width(10_000, (64, 64, 3)) < usual
    assert default_width(10_000, (32, 32, 3), fine_patches=True) == usual


def test_weights_do_not_depend_on_the_core_count():
    write_classes("data", 20, side=24)
    for threads in (1, 3):
        imagerec.train("data", f"{threads}.npz", **SMALL, epochs=2, shard_size=8, threads=threads)
    assert (weights("1.npz") == weights("3.npz")).all()


def test_the_guard_rescues_the_cnn():
    write_classes("data", 20, side=16)
    result = imagerec.train("data", **SMALL, epochs=30, lr=1e6)
    assert (result.restarts, result.val_accuracy) == (1, 1)


def test_mirror_images_differ_unless_flip_is_asked_for():
    random = np.random.default_rng(0)
    for n in range(40):
        ramp = (np.arange(16) * 10 + random.integers(0, 40, (16, 16))).astype(np.uint8)
        save(f"data/left/{n}.png", ramp)
        save(f"data/right/{n}.png", ramp[:, ::-1])
    assert imagerec.train("data", **SMALL, epochs=8).val_accuracy == 1
    imagerec.train("data", **SMALL, epochs=1, flip=True)
    left, right = imagerec.predict(["data/left/0.png", "data/right/0.png"])
    assert left.probability == pytest.approx(right.probability)


def test_a_network_described_in_toml(run):
    write_classes("data", 10)
    layers = '{type="conv", channels=4, size=5}, {type="residual", layers=[{type="tanh"}]}'
    Path("net.toml").write_text(f'model = "cnn"\nlayers = [{layers}, {{type="average_pool"}}]')
    assert imagerec.train("data", config="net.toml", epochs=20).val_accuracy == 1
    kinds = [layer.type for layer in imagerec.inspect().layers]
    assert kinds[3:] == ["conv", "residual", "tanh", "average_pool", "flatten", "dense"]
    with pytest.raises(ImagerecError, match="cannot be built for 1×1 images"):
        imagerec.train("data", config="net.toml", size=1)


@pytest.mark.parametrize("name", ["rbm", "frozen", "planes", "quantised_dense"])
def test_internal_layers_are_refused_at_any_depth(name):
    write_classes("data", 3)
    for layers in (
        [{"type": name}],
        [{"type": "residual", "layers": [], "shortcut": [{"type": name}]}],
    ):
        with pytest.raises(ImagerecError, match=f"unknown layer type '{name}'"):
            imagerec.train("data", model="cnn", layers=layers)


def test_layers_that_end_in_tokens_are_flattened():
    write_classes("data", 10)
    layers = [{"type": "conv", "channels": 3, "stride": 4}, {"type": "tokens"}]
    assert imagerec.train("data", model="cnn", layers=layers, epochs=20).val_accuracy == 1
