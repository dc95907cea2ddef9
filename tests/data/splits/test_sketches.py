import numpy as np
import pytest
from helpers import picture
from numpy.testing import assert_array_equal
from scenes import fixed_camera, inputs, resaved, scene

from imagerec.data.splits.copies import find_copies
from imagerec.data.splits.sketches import BANDS, is_copy, sketches
from imagerec.data.splits.thumbnails import thumbnails
from imagerec.runtime.threads import ThreadPool


def sketched(pixels):
    rows, pool = thumbnails(pixels), ThreadPool(1)
    return sketches(rows, find_copies(rows, None, pool), pool)


@pytest.mark.parametrize("copies_in_training", [0, 30])
def test_copies_are_marked_and_new_images_are_not(random, copies_in_training):
    images = [scene(random) for _ in range(100)]
    stored = sketched(inputs(images + [resaved(one, 0) for one in images[:copies_in_training]]))
    assert is_copy(thumbnails(inputs([resaved(one, 2) for one in images])), stored).all()
    assert not is_copy(thumbnails(inputs([scene(random) for _ in range(200)])), stored).any()


def test_new_images_that_are_merely_alike_are_seldom_marked(random):
    bands = np.stack([picture(n % 3, random, 56) for n in range(300)])[..., None]
    for pixels in (bands, fixed_camera(random, 300)):
        assert is_copy(thumbnails(pixels[150:]), sketched(pixels[:150])).mean() < 0.01


def test_images_that_differ_only_in_brightness_have_no_sketches(random):
    pixels = inputs([scene(random)]) * np.linspace(0.2, 1, 20).reshape(-1, 1, 1, 1)
    assert not is_copy(thumbnails(pixels), stored := sketched(pixels)).any() and not len(stored)


def test_sketches_are_small_and_keep_no_order(random):
    pixels = inputs([scene(random) for _ in range(20)])
    stored = sketched(pixels)
    assert stored.nbytes <= 64 * len(pixels)
    assert_array_equal(sketched(pixels[::-1]), stored)
    assert (np.diff(stored[1:].reshape(BANDS, -1).astype(int)) >= 0).all()


def test_stored_sketches_keep_their_meaning():
    pixels = (np.arange(2 * 16 * 16 * 3) ** 2 % 251).astype(np.uint8).reshape(2, 16, 16, 3)
    assert sketched(pixels)[::5].tolist() == [3500, 255899, 179487, 316901, 446046, 74044, 206777]
