"""Compositing keeps both the shape and the colour of a drawing."""

from itertools import combinations

import numpy as np
import pytest
from helpers import photo
from numpy.testing import assert_array_equal

from imagerec.data.images import survey
from imagerec.data.images.decode import decode
from imagerec.data.images.preprocessing import Preprocessing


def icon(ink):
    return decode(np.dstack([np.full((4, 4, 3), ink), 255 * np.eye(4)]).astype(np.uint8), 99)


def fit(pictures, background=None):
    rules = Preprocessing(4, 4, 1, background=background or survey.typical_background(pictures))
    return survey.fitted(rules, survey.traits_of(pictures), None)


@pytest.mark.parametrize("background", [None, "black", "grey", "white"])
@pytest.mark.parametrize("inks", [(0, 128), (0, 255), (128, 255), (0, 128, 255), (100, 150)])
def test_icons_of_different_shades_stay_different_and_visible(inks, background):
    rules = fit([icon(ink) for ink in inks], background)
    inputs = [rules(icon(ink)).astype(int) for ink in inks]
    assert [pixels[0, 0, 0] for pixels in inputs] == list(inks)
    assert all(abs(pixels[0, 0] - pixels[0, 1]) >= 48 for pixels in inputs)
    assert all((first != second).any() for first, second in combinations(inputs, 2))


def test_the_background_avoids_the_inks():
    assert fit([icon(0), icon(128)]).background == "white"
    assert fit([icon(0), icon(255)]).background == "grey"


def test_black_ink_on_a_canvas_suits_a_model_of_white_on_black():
    opaque = decode(np.pad(np.full((2, 2), 255, np.uint8), 1), 99)
    assert_array_equal(fit([opaque])(icon(0))[..., 0], 255 * np.eye(4))


def test_the_callers_array_is_not_changed():
    rgba = np.dstack([photo(), np.zeros((24, 40), np.uint8)])
    decode(rgba, 99)
    assert_array_equal(rgba[..., :3], photo())


@pytest.mark.parametrize("resize", ["stretch", "pad", "crop"])
@pytest.mark.parametrize("channels", [[0], [0, 1], [0, 1, 2], [0, 1, 2, 0]])
@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_strips_give_what_the_whole_picture_gives(monkeypatch, resize, channels, dtype):
    pixels = photo(203, 311)[..., channels].astype(dtype) * (1 if dtype == "u1" else 256)
    rules = Preprocessing(8, 8, 3, resize)
    whole = decode(pixels, 99)
    expected = rules(whole)
    for module in ("picture", "preprocessing"):
        monkeypatch.setattr(f"imagerec.data.images.{module}.LARGE_PICTURE", 100)
    monkeypatch.setattr("imagerec.data.images.picture.STRIP_PIXELS", 5000)
    assert decode(pixels, 99).hash == whole.hash
    assert_array_equal(rules(decode(pixels, 99)), expected)
