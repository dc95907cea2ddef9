"""An image in memory gives the same input and hash as the same picture in a file."""

import io
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import photo, save
from numpy.testing import assert_array_equal
from PIL import Image

from imagerec.data.images.inputs import as_images
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import decode_files
from imagerec.data.images.survey import sample_pictures
from imagerec.errors import ImagerecError

RGB, GREY = Preprocessing(20, 12, 3), Preprocessing(8, 6, 1)
TURNED = Image.Exif()
TURNED[274] = 6


def records(given, rules=RGB):
    runs = list(decode_files(as_images(given, rules), rules, 2))
    assert not any(fault for run in runs for fault in run.faults)
    return np.concatenate([run.records for run in runs])


def assert_same(given, expected, rules=RGB):
    assert_array_equal(records(given, rules), records(expected, rules))


@pytest.mark.parametrize(
    ("name", "mode", "size"),
    [
        *((f"a.{suffix}", "RGB", 24) for suffix in ("png", "jpg", "webp", "avif", "tif", "bmp")),
        ("a.jpg", "CMYK", 24),
        ("a.jpg", "RGB", 1100),
        ("a.png", "P", 24),
        ("a.gif", "P", 24),
        ("a.png", "LA", 24),
        ("a.png", "1", 24),
    ],
)
def test_every_form_of_a_file(name, mode, size):
    Image.fromarray(photo(size, size + 16)).convert(mode).save(name, exif=TURNED)
    data = Path(name).read_bytes()
    with open(name, "rb") as file, Image.open(name) as image:
        file.seek(5)
        for form in (Path(name), data, bytearray(data), memoryview(data), file, image, image):
            assert_same(form, name)
        assert file.tell() == 5
        image.load()
        if size < 1000:
            assert_same([image, image.copy()], [name, name])


def test_16_bits():
    deep = np.random.default_rng(0).integers(0, 65536, (24, 40, 3), np.uint16)
    Path("colour.png").write_bytes(imagecodecs.png_encode(deep))
    with Image.open("colour.png") as image:
        assert_same([image, deep], ["colour.png"] * 2)
    assert_same(Image.fromarray(deep[..., 0]), save("grey.png", deep[..., 0]))


def test_a_changed_image_is_read_as_it_is_now():
    with Image.open(save("a.png", photo())) as image:
        image.paste(0, (0, 0, 9, 9))
        assert_same(image, np.asarray(image))
    save("b.tif", photo(), save_all=True, append_images=[Image.fromarray(255 - photo())])
    with Image.open("b.tif") as pages:
        assert_same(pages, photo())
        pages.seek(1)
        assert_same(pages, 255 - photo())


def test_a_closed_image_is_a_fault():
    with Image.open(save("a.png", photo())) as image:
        pass
    assert "closed" in next(decode_files([image], RGB, 1)).faults[0]


def test_a_stream_can_be_decoded_twice():
    reader, writer = os.pipe()
    os.write(writer, save("a.png", photo()).read_bytes())
    os.close(writer)
    with open(reader, "rb") as stream:
        images = as_images(stream)
    assert sample_pictures(images, 9)[0].hash == records(images)["hash"][0]


def test_arrays_of_8_bit_values_in_any_type():
    pixels, path = photo(), save("a.png", photo())
    for form in (pixels.astype(int), pixels.astype("f"), pixels / 255, pixels.tolist()):
        assert_same(form, path)
    assert_same(np.asfortranarray(pixels), path)
    assert_same(pixels[..., 0] > 99, save("b.png", pixels[..., 0] > 99))


def test_a_deep_model_reads_dark_arrays_on_its_own_scale():
    rules = Preprocessing(20, 12, 3, integer_range=(0, 4095), float_range=(0, 1000))
    tifffile.imwrite("integer.tif", photo().astype("u2"))
    tifffile.imwrite("float.tif", photo().astype("f"), photometric="rgb")
    assert_same([photo().astype(int), photo().astype("f")], ["integer.tif", "float.tif"], rules)


def test_a_training_set_has_one_scale():
    dark, bright = np.eye(8), 200 * np.eye(8)
    assert [image.max() for image in as_images([dark, bright])] == [1, 200]
    assert [image.max() for image in as_images([dark, bright / 255])] == [255, 200]
    assert [image.max() for image in as_images([dark, bright * 9])] == [1, 1800]


def test_grey_images_of_the_input_size_get_the_records_of_any_other_form():
    grey, colour = photo()[..., :1], photo()
    height, width, _ = grey.shape
    images = [grey, b"damaged", colour, grey.repeat(3, axis=2)]
    ((records, faults),) = decode_files(images, Preprocessing(width, height, 1), 1)
    assert [bool(fault) for fault in faults] == [False, True, False, False]
    assert records["is_colour"].tolist() == [False, True, False]
    assert records[0] == records[2]


def test_batches_of_grey_images():
    batch = np.random.default_rng(0).integers(0, 256, (3, 6, 8), np.uint8)
    paths = [save(f"{n}.png", image) for n, image in enumerate(batch)]
    for form in (batch, batch[..., None], batch[:, None], batch.reshape(3, 48), iter(batch)):
        assert_same(form, paths, GREY)
    assert_same(np.array(list(map(str, paths))), paths, GREY)
    assert as_images(np.zeros((5, 64)), many=True).shape == (5, 8, 8, 1)


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (np.zeros((3, 24, 40), "u1"), "moveaxis"),
        (np.zeros((5, 3, 24, 40), "u1"), "moveaxis"),
        (np.zeros((64, 64, 13), "u1"), "13 channels"),
        (np.zeros((200, 240), "u1"), "flattened"),
        (np.zeros(7, "u1"), "height, width"),
        ([np.zeros((5, 24, 40, 3), "u1")], "not one image"),
        (photo() * 0.9, "floats from 0 to 1"),
        (photo() / 127.5 - 1, "without normalising"),
        (photo().astype(int) * 9, "uint8 values from 0 to 255"),
        (np.zeros((8, 8), complex), "uint8"),
        ([[1, 2], [3]], "one NumPy array"),
        (io.StringIO(), "'rb'"),
        (None, "NoneType is not an image"),
        ([photo(), 3], "int is not an image"),
    ],
)
def test_what_is_unclear_gets_advice(given, advice):
    with pytest.raises(ImagerecError, match=advice):
        as_images(given, RGB)


def test_threads_may_share_an_image():
    path, filters = save("a.jpg", photo(), exif=TURNED), list(warnings.filters)
    with Image.open(path) as image, open(path, "rb") as file, ThreadPoolExecutor(4) as pool:
        results = np.concatenate([*pool.map(records, [image, file] * 40)])
    assert (results == records(path)).all()
    assert warnings.filters == filters
