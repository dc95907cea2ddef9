"""The same picture gives the same input, however it was saved."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import photo, save
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image, ImageOps

from imagerec.data.images.decode import decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing

RGB = Preprocessing(40, 24, 3)
DEEP = np.random.default_rng(0).integers(0, 65536, (24, 40, 3), np.uint16)


def read(path, preprocessing=RGB):
    return preprocessing(decode(str(path), preprocessing.least_side))


def error(a, b):
    return np.abs(a.astype(float) - b).mean()


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("PNG", {}),
        ("BMP", {}),
        ("PPM", {}),
        ("TIFF", {}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_lossless_formats_give_one_picture_and_one_hash(format, options):
    path = save("wrong.JPG", photo(), format=format, **options)
    assert_array_equal(read(path), photo())
    assert decode(str(path), 1).hash == decode(str(save("plain.png", photo())), 99).hash


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "RGB", {"progressive": True}),
        ("JPEG", "CMYK", {}),
        ("TIFF", "CMYK", {}),
        ("TIFF", "P", {}),
        ("TIFF", "RGB", {"compression": "jpeg"}),
        ("PNG", "P", {}),
        ("AVIF", "RGB", {}),
        ("WEBP", "RGB", {}),
    ],
)
def test_lossy_formats_come_close(format, mode, options):
    image = Image.fromarray(photo()).convert(mode, palette=Image.Palette.ADAPTIVE)
    image.save("file", format, **options)
    assert error(read("file"), photo()) < 4


def test_heic():
    pillow_heif.from_pillow(Image.fromarray(photo())).save("file", quality=95)
    assert error(read("file"), photo()) < 4


def test_plain_jpeg_route_agrees_with_pillow():
    assert_array_equal(read(save("a.jpg", photo())), Image.open("a.jpg").convert("RGB"))


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "MPO"])
def test_first_frame(format):
    later = [Image.fromarray(255 - photo())]
    assert (
        error(read(save("f", photo(), format=format, save_all=True, append_images=later)), photo())
        < 4
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    with Image.open(save("reference.png", photo(), exif=exif)) as reference:
        expected = np.asarray(ImageOps.exif_transpose(reference))
    pixels = decode(str(save("file", photo(), format=format, exif=exif)), 99).pixels
    assert pixels.shape == expected.shape
    assert error(pixels, expected) < 4


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF", "PPM", "GIF"])
@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_black_and_white_is_grey_in_any_mode(format, mode):
    pixels = np.uint8(255) * (photo()[..., :1] > 99)
    Image.fromarray(pixels[..., 0]).convert(mode).save("file", format)
    assert_array_equal(decode("file", 99).pixels, pixels)


def test_deep_colour_is_read_in_full():
    Path("a.png").write_bytes(imagecodecs.png_encode(DEEP))
    Path("a.ppm").write_bytes(b"P6 40 24 65535\n" + DEEP.astype(">u2").tobytes())
    tifffile.imwrite("a.tif", DEEP, photometric="rgb", compression="lzw", byteorder=">")
    planes = DEEP.transpose(2, 0, 1)
    tifffile.imwrite("planar.tif", planes, photometric="rgb", planarconfig="separate")
    tifffile.imwrite("stack.tif", planes, imagej=True, metadata={"axes": "CYX"})
    for path in ("a.png", "a.ppm", "a.tif", "planar.tif", "stack.tif"):
        assert_array_equal(decode(path, 99).pixels, DEEP, err_msg=path)


def test_deep_twins_of_an_8_bit_picture():
    tifffile.imwrite("sixteen.tif", photo().astype(np.uint16) * 257)
    tifffile.imwrite("float.tif", photo().astype("f") / 255, photometric="rgb")
    tifffile.imwrite("inverted.tif", 255 - photo()[..., 0], photometric="miniswhite")
    assert_array_equal(read("sixteen.tif"), photo())
    assert_array_equal(read("float.tif"), photo())
    assert_array_equal(read("inverted.tif")[..., 0], photo()[..., 0])


def test_two_channels_are_not_taken_for_grey_and_alpha():
    tifffile.imwrite("a.tif", DEEP.transpose(2, 0, 1)[:2], imagej=True, metadata={"axes": "CYX"})
    assert_array_equal(decode("a.tif", 99).pixels, DEEP * [1, 1, 0])


@pytest.mark.parametrize(("planes", "axes"), [(3, "ZYX"), (5, "CYX"), (9, "TYX")])
def test_ambiguous_stacks_are_refused(planes, axes):
    tifffile.imwrite("a.tif", np.ones((planes, 8, 8), "u2"), imagej=True, metadata={"axes": axes})
    with pytest.raises(Unreadable, match=f"stack of {planes} planes"):
        decode("a.tif", 99)


@pytest.mark.parametrize("pixels", [DEEP >> 4, photo().astype("f")])
def test_values_on_an_unknown_scale_are_refused(pixels):
    tifffile.imwrite("a.tif", pixels, photometric="rgb")
    with pytest.raises(Unreadable, match="its values run from"):
        RGB.check_range(decode("a.tif", 99))


def test_transparency_is_composited():
    rgba = np.array([[[200, 0, 0, 255], [200, 0, 0, 51], [9, 9, 9, 0]]], np.uint8)
    pixels = read(save("a.png", rgba), Preprocessing(3, 1, 3, background="white"))
    assert pixels.tolist() == [[[200, 0, 0], [244, 204, 204], [255, 255, 255]]]


@pytest.mark.parametrize("background", ["black", "grey", "white"])
@pytest.mark.parametrize("ink", [0, 128, 255])
def test_a_drawing_in_the_alpha_channel_shows(background, ink):
    rgba = np.dstack([np.full((4, 4, 3), ink), 255 * np.eye(4)]).astype(np.uint8)
    pixels = read(save("a.png", rgba), Preprocessing(4, 4, 1, background=background))
    assert error(pixels[0, 0], pixels[0, 1]) > 120


def test_resize_rules():
    stripes = save("a.png", np.array([[0, 90, 90, 0]] * 2, np.uint8).repeat(8, 0).repeat(8, 1))
    stretch, pad, crop = (
        read(stripes, Preprocessing(8, 8, 1, rule, "white"))[..., 0]
        for rule in ("stretch", "pad", "crop")
    )
    assert stretch[0, 0] < 5 < 85 < stretch[0, 4]
    assert (pad[[0, 1, 6, 7]] == 255).all()
    assert pad[3, 0] < 5
    assert crop.min() > 75


def test_large_jpeg_is_reduced_but_keeps_its_hash():
    save("a.jpg", photo(960, 1200))
    save("captioned.jpg", photo(960, 1200), comment="metadata is not content", progressive=True)
    small, whole = decode("a.jpg", 48), decode("a.jpg", 4000)
    assert (small.pixels.shape, whole.pixels.shape) == ((120, 150, 3), (960, 1200, 3))
    assert small.hash == whole.hash == decode("captioned.jpg", 48).hash
    assert small.hash != decode(str(save("other.jpg", photo(960, 1200)[::-1])), 48).hash
    assert error(RGB(small), RGB(whole)) < 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0", "git lfs pull"),
        (b"\n<!DOCTYPE html><html>404", "web page"),
        (b"BMW parts list", "not an image"),
    ],
)
def test_causes(content, cause):
    Path("a.jpg").write_bytes(content)
    with pytest.raises(Unreadable, match=cause):
        decode("a.jpg", 99)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM"])
def test_pixels_are_never_invented(format):
    data = save("file", (DEEP >> 8).astype(np.uint8), format=format).read_bytes()
    expected = decode("file", 99).pixels

    @given(st.integers(0, len(data) - 1))
    def check(length):
        Path("cut").write_bytes(data[:length])
        try:
            assert_array_equal(decode("cut", 99).pixels, expected)
        except Unreadable:
            return
        assert length > len(data) - 20

    check()


def test_a_jpeg_that_ends_in_zeros_is_truncated():
    data = save("a.jpg", (DEEP >> 8).astype(np.uint8)).read_bytes()
    Path("a.jpg").write_bytes(data[:900] + bytes(9000))
    with pytest.raises(Unreadable, match="truncated"):
        decode("a.jpg", 99)


def test_too_many_pixels_are_refused_from_the_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 20_000, 20_000, 8, 0, 0, 0, 0)
    chunk = struct.pack(">I", 13) + header + struct.pack(">I", zlib.crc32(header))
    Path("a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk)
    with pytest.raises(Unreadable, match="over the limit"):
        decode("a.png", 99)


def test_pages_of_a_scan_are_not_channels():
    save("a.tif", photo()[..., 0], save_all=True, append_images=[Image.fromarray(photo()[..., 1])])
    with pytest.raises(Unreadable, match="stack of 2 planes"):
        decode("a.tif", 99)


def test_a_dark_picture_with_a_transparent_corner_stays_dark():
    rgba = np.dstack([photo() // 6, np.full((24, 40), 255, np.uint8)])
    rgba[0, 0, 3] = 0
    pixels = read(save("a.png", rgba), Preprocessing(40, 24, 3, background="black"))
    assert_array_equal(pixels[1:], rgba[1:, :, :3])
