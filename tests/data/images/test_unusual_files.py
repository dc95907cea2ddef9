"""Valid files that other programs write, and things that are not plain files."""

import io
import os
import shutil
import threading
import time
from pathlib import Path

import cv2
import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from helpers import photo, save
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, PngImagePlugin

from imagerec.data.images import readers
from imagerec.data.images.decode import decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import decode_files

RGB = Preprocessing(40, 24, 3)
GREY = photo()[..., 0]
UPSIDE_DOWN = Image.Exif()
UPSIDE_DOWN[274] = 3


def assert_shows(path, expected, error=0):
    picture = decode(str(path), 99)
    RGB.check_range(picture)
    assert np.abs(RGB(picture) - np.atleast_3d(expected).astype(float)).mean() <= error


def test_10_bit_grey_heic():
    deep = (GREY.astype(np.uint16) * 257).tobytes()
    pillow_heif.from_bytes("I;16", (40, 24), deep).save("a.heic", quality=95)
    assert_shows("a.heic", GREY, 2)


def test_12_bit_jpeg():
    data = imagecodecs.jpeg_encode(photo().astype("u2") * 16, 98, bitspersample=12)
    exif = UPSIDE_DOWN.tobytes()
    Path("a.jpg").write_bytes(
        data[:2] + b"\xff\xe1" + (len(exif) + 2).to_bytes(2) + exif + data[2:]
    )
    assert_shows("a.jpg", photo()[::-1, ::-1], 3)
    with pytest.raises(Unreadable, match="truncated"):
        decode(data[:-40], 99)


@pytest.mark.parametrize("profile", ["sRGB", None])
def test_cmyk_with_a_useless_profile(profile):
    data = ImageCms.ImageCmsProfile(ImageCms.createProfile(profile)).tobytes() if profile else b"?"
    Image.fromarray(photo()).convert("CMYK").save("a.jpg", icc_profile=data, quality=95)
    assert_shows("a.jpg", photo(), 2)


def test_png_with_long_metadata():
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", " " * 1_200_000 + 'tiff:Orientation="3"', zip=True)
    assert_shows(save("a.png", photo(), pnginfo=text), photo()[::-1, ::-1])
    path = save("b.png", photo(), exif=UPSIDE_DOWN, icc_profile=bytes(2 << 20))
    assert_shows(path, photo()[::-1, ::-1])


def test_the_fourth_sample_of_a_tiff():
    Image.fromarray(photo()).convert("RGBX").save("spare.tif")
    assert_shows("spare.tif", photo())
    cv2.imwrite("padded.tif", np.dstack([photo()[..., ::-1], 0 * GREY]))
    assert_shows("padded.tif", photo())
    cv2.imwrite("alpha.tif", np.dstack([photo()[..., ::-1], GREY]))
    assert decode("alpha.tif", 99).hash == decode(np.dstack([photo(), GREY]), 99).hash


@pytest.mark.parametrize("compression", [None, "jpeg"])
def test_tiff_thumbnails_and_masks_are_passed_over(compression):
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(photo()[:8, :8], subfiletype=1, metadata=None)
        tiff.write(photo(), compression=compression, metadata=None)
        tiff.write(np.ones((24, 40), bool), subfiletype=4, photometric="mask", metadata=None)
    assert_shows("a.tif", photo(), 4)


@pytest.mark.parametrize(("dtype", "missing"), [("f4", np.nan), ("u2", 0), ("i2", -32768)])
def test_a_geotiff_declares_its_no_data_value(dtype, missing):
    marked, expected = GREY.astype(dtype), GREY.astype(dtype)
    marked[:9], expected[:9] = 20_000, missing
    tifffile.imwrite("a.tif", marked, extratags=[(42113, "s", 0, "20000", True)])
    assert_array_equal(decode("a.tif", 99).pixels[..., 0], expected)


def test_a_thumbnail_needs_no_flag():
    with tifffile.TiffWriter("a.tif") as tiff:
        tiff.write(photo()[:5, :7], metadata=None)
        tiff.write(photo(), metadata=None)
    assert_shows("a.tif", photo())


def test_cmyk_tiffs_with_16_bits_or_alpha():
    inks = np.asarray(Image.fromarray(photo()).convert("CMYK"))
    tifffile.imwrite("deep.tif", inks.astype("u2") * 257, photometric="separated")
    assert_shows("deep.tif", photo())
    tifffile.imwrite("a.tif", np.dstack([inks, GREY]), photometric="separated", extrasamples=[2])
    assert decode("a.tif", 99).hash == decode(np.dstack([photo(), GREY]), 99).hash


@pytest.mark.parametrize("scale", [1, 256, 257])
def test_tiff_palettes(scale):
    levels = np.tile(np.arange(256, dtype=np.uint16), (3, 1)) * scale
    tifffile.imwrite("a.tif", GREY, photometric="palette", colormap=levels)
    assert_shows("a.tif", GREY)


@pytest.mark.parametrize("format", ["JPEG", "AVIF", "WEBP", "GIF", "BMP", "TIFF"])
def test_our_pixel_limit_is_the_one_in_force(monkeypatch, format):
    Image.fromarray(photo()).convert("CMYK" if format == "TIFF" else "RGB").save("file", format)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    monkeypatch.setattr(readers, "LARGE_JPEG", 100)
    assert_shows("file", photo(), 4)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_lack_of_memory_is_the_fault_of_one_file(monkeypatch):
    monkeypatch.setattr(readers, "read_png", lambda _: np.empty(1 << 60, "u1"))
    paths = [str(save(name, photo())) for name in ("a.png", "b.bmp")]
    first, second = (fault for run in decode_files(paths, RGB, 1) for fault in run.faults)
    assert ("not enough memory" in first, second) == (True, None)


@pytest.mark.parametrize("format", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_archives_are_named(format):
    save("data/a.png", photo())
    with pytest.raises(Unreadable, match=r"an archive.*unpack it"):
        decode(shutil.make_archive("set", format, "data"), 99)


def test_dicom_is_named():
    with pytest.raises(Unreadable, match=r"a DICOM file; convert"):
        decode(io.BytesIO(bytes(128) + b"DICM" + bytes(99)), 99)


@pytest.mark.skipif(os.name != "posix", reason="Needs named pipes.")
def test_pipes(monkeypatch):
    monkeypatch.setattr("imagerec.runtime.files.WRITER_SECONDS", 0.02)
    os.mkfifo("pipe")
    with pytest.raises(Unreadable, match="nothing wrote"):
        decode("pipe", 99)

    data, (reader, writer) = save("a.jpg", photo()).read_bytes(), os.pipe()

    def drip():
        for part in (data[:2], data[2:300], data[300:]):
            time.sleep(0.04)
            os.write(writer, part)
        os.close(writer)

    threading.Thread(target=drip).start()
    assert_array_equal(decode(f"/dev/fd/{reader}", 99).pixels, decode(data, 99).pixels)
    os.close(reader)
