import numpy as np
import pytest

from imagerec.data.augment import Augmentation

IMAGES = np.arange(120, dtype=np.uint8).reshape(1, 10, 12, 1).repeat(200, axis=0)


def augmented(**settings):
    before = IMAGES.copy()
    result = Augmentation(**settings)(IMAGES, np.arange(200), np.random.default_rng(0))
    assert (before == IMAGES).all()
    return result[..., 0]


def test_nothing_is_mirrored_unless_asked():
    assert (augmented() == IMAGES[..., 0]).all()
    assert (np.diff(augmented(shift=0.2, zoom=0.3)[:, :, 3:-3].astype(int)) >= 0).all()


def test_flips_take_turns():
    result = augmented(flip=True)
    assert (result[0::2] == IMAGES[0, :, :, 0]).all()
    assert (result[1::2] == IMAGES[0, :, ::-1, 0]).all()


def test_shifts_cover_their_range_and_reflect_at_the_edge():
    padded = np.pad(IMAGES[0, :, :, 0], 1, "symmetric")
    expected = {padded[y : y + 10, x : x + 12].tobytes() for y in range(3) for x in range(3)}
    assert {image.tobytes() for image in augmented(shift=0.1)} == expected


def test_zoom_keeps_at_least_its_share():
    columns = [len(set(image[0])) for image in augmented(zoom=0.5)]
    assert (min(columns), max(columns)) == (6, 12)


def test_cutout_hides_one_box():
    assert {int(n) for n in (augmented(cutout=0.5) != IMAGES[..., 0]).sum((1, 2))} <= {29, 30}


def test_brightness_scales_each_image_as_a_whole():
    gains = augmented(brightness=0.2)[:, 1:] / IMAGES[:, 1:, :, 0]
    assert np.ptp(gains, axis=(1, 2)).max() < 1e-5
    assert (gains.min(), gains.max()) == pytest.approx((0.8, 1.2), abs=0.01)
