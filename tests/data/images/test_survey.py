from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import CLASSES, photo, picture, save, write_classes

import imagerec


def test_one_colour_image_makes_the_model_colour(monkeypatch):
    monkeypatch.setattr("imagerec.data.images.survey.SAMPLE_IMAGES", 1)
    write_classes("data", 5)
    imagerec.train("data", epochs=1)
    assert imagerec.load("model.npz").preprocessing.shape == (12, 12, 1)
    save("data/fox/colour.png", photo())
    imagerec.train("data", epochs=1)
    assert imagerec.load("model.npz").preprocessing.shape == (12, 12, 3)


@pytest.mark.parametrize(("top", "dtype"), [(1023, "u2"), (4095, "u2"), (1, "f4"), (255, "f4")])
def test_a_deep_set_trains_like_its_8_bit_twin(top, dtype):
    random = np.random.default_rng(0)
    for kind, name in enumerate(CLASSES):
        Path("data", name).mkdir(parents=True)
        for n in range(10):
            twin = picture(kind, random)
            tifffile.imwrite(f"data/{name}/{n}.tif", (twin * (top / 255)).astype(dtype))
    assert imagerec.train("data").val_accuracy == 1
    rules = imagerec.load("model.npz").preprocessing
    assert (rules.integer_range or rules.float_range) == (0, top)
    deep, shallow = imagerec.predict(["data/fox/9.tif", save("twin.png", twin)])
    assert deep.probability == pytest.approx(shallow.probability, abs=0.005)
