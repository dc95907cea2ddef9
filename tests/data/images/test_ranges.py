"""Missing data and outliers change neither a set's range nor an image's fate."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from imagerec.data.images import survey
from imagerec.data.images.decode import decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing

MARKS = [
    *((1, "f4", mark) for mark in (np.nan, np.inf, -np.inf, -3.4028235e38, 9.97e36, 1e20, -77)),
    (1, "f8", -1.7e308),
    (1, "f2", 65504),
    (10000, "i2", -9999),
    (4095, "i2", -32768),
    (4095, "u2", 65535),
    (4095, "i4", 2**31 - 1),
]


def noise(top, dtype, count=12):
    return (np.random.default_rng(0).random((count, 24, 24)) * top).astype(dtype)


def fit(images):
    pictures = [decode(image, 99) for image in images]
    return survey.fitted(Preprocessing(24, 24, 1), survey.traits_of(pictures), None)


def read(image, rules):
    rules.check_range(decode(image, 99))
    return rules(decode(image, 99))


@pytest.mark.parametrize(("top", "dtype", "mark"), MARKS)
@pytest.mark.parametrize("where", [np.s_[0, 0, 0], np.s_[:, :15]])
def test_missing_data_is_black(top, dtype, mark, where):
    marked, clean = noise(top, dtype), noise(top, dtype)
    marked[where], clean[where] = mark, 0
    rules = fit(marked)
    assert rules == fit(clean)
    assert_array_equal(read(marked[0], rules), read(clean[0], rules))


@pytest.mark.parametrize(
    ("top", "dtype", "mark"), [(1, "f4", 255), (1, "f8", 1e10), (9, "i4", 1e6)]
)
def test_any_positive_mark_sets_no_range(top, dtype, mark):
    marked = noise(top, dtype)
    marked[::3, :6] = mark
    rules = fit(marked)
    assert rules == fit(noise(top, dtype))
    assert_array_equal(read(marked[0], rules)[6:], read(noise(top, dtype)[0], rules)[6:])


def test_images_that_are_all_missing_data_set_no_range():
    images = noise(1, "f4")
    images[:3] = -5000
    assert fit(images).float_range == (0, 1)


def test_large_half_floats_are_compared_without_overflow():
    images = noise(60_000, "f2")
    assert read(images[0], fit(images)).max() > 200


def test_hot_pixels_in_every_image_are_capped():
    images = noise(1, "f4")
    images[:, 3, 3] = np.arange(12) * 100 + 50
    rules = fit(images)
    assert rules.float_range == (0, 1)
    assert read(images[0], rules)[3, 3] == 2 * 255


def test_one_image_on_another_scale_sets_no_range_and_is_named_in_prediction():
    images = noise(1, "f4")
    images[5] *= 1e4
    rules = fit(images)
    assert rules.float_range == (0, 1)
    with pytest.raises(Unreadable, match="its values run from"):
        read(images[5], rules)


def test_bright_spots_are_signal():
    y, x = np.mgrid[-12:12, -12:12]
    spots = noise(100, "u2") + (50_000 * np.exp(-(x**2 + y**2) / 3)).astype("u2")
    assert fit(spots).integer_range == (0, 65535)
    masks = (noise(1, "f4") > 0.5) * np.int16(32767)
    assert fit(masks).integer_range == (0, 65535)


def test_a_small_range_keeps_its_contrast():
    assert fit(noise(6, "f4") - 3).float_range == (-4, 4)
    assert fit(noise(0.001, "f4")).float_range == (0, 2**-9)


@given(arrays(st.sampled_from(["f2", "f4", "f8", "i2", "u2", "i4"]), (4, 3, 5)))
def test_any_values_give_finite_inputs(images):
    rules = fit(images)
    assert all(np.isfinite(rules(decode(image, 99))).all() for image in images)


@pytest.mark.parametrize("mark", [np.nan, -9999])
def test_missing_data_does_not_drown_a_narrow_band(mark):
    kelvins = 290 + noise(0.5, "f4")
    spread = np.ptp(read(kelvins[0], fit(kelvins)))
    kelvins[:, :5] = mark
    assert 0 < np.ptp(read(kelvins[0], fit(kelvins))) <= spread
