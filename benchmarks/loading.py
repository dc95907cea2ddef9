"""Start-up time, large photos, outside test images, and ten times Fashion-MNIST."""

import json
import os
import statistics
import threading
from pathlib import Path

import imagecodecs
import numpy as np
import psutil
from measure import HERE, PYTHON, best_seconds, imagerec, judge, main, run
from PIL import Image

from imagerec.data.images.decode import decode
from imagerec.data.images.preprocessing import Preprocessing


def start_up(_):
    """IMAGEREC_0_2_0 may name the program of that version, to compare with."""
    imagerec("train", HERE.parent / "data")
    image = next((HERE.parent / "data/test").glob("*/*.png"))
    imports = PYTHON, "-c", "import numpy, click, PIL.Image"
    pairs = [(imagerec("predict", image).seconds, run(*imports).seconds) for _ in range(40)]
    ours, floor = map(statistics.median, zip(*pairs, strict=True))
    judge("predict on one image, ms", 1000 * ours)
    judge("  against importing NumPy, Click and Pillow", ours / floor, at_most=1.5)
    if released := os.environ.get("IMAGEREC_0_2_0"):
        run(released, "train", HERE.parent / "data", "--out", "old.npz")
        old = released, "predict", image, "--checkpoint", "old.npz"
        pairs = [(imagerec("predict", image).seconds, run(*old).seconds) for _ in range(40)]
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        judge("  against version 0.2.0", ours / theirs, at_most=1)


def large_photo(data):
    with Image.open(data / "image-formats/exif/Landscape_1.jpg") as photo:
        photo.resize((4000, 3000), Image.Resampling.LANCZOS).save("large.jpg", quality=90)
    for side in (32, 224):
        rules = Preprocessing(side, side, 3)
        reduced, full = best_seconds(
            lambda rules=rules: rules(decode("large.jpg", rules.least_side)),
            lambda side=side: Image.open("large.jpg").resize((side, side)),
        )
        judge(f"12 megapixels to {side} pixels, ms", 1000 * reduced)
        judge("  times faster than with a full decode", full / reduced, at_least=4)


def formats(data):
    files, wrong = sorted((data / "image-formats/pngsuite").glob("*.png")), 0
    for file in files:
        values = json.loads(
            (file.parent.with_name("pngsuite-expected") / f"{file.stem}.json").read_text()
        )
        pixels, opacity, _, _ = decode(str(file), 99)
        expected = np.reshape(values, (*pixels.shape[:2], 4)) / (
            65535 if "16" in file.stem[-2:] else 255
        )
        opacity = 1 if opacity is None else opacity
        colour = pixels / np.iinfo(pixels.dtype).max
        same_colour = np.allclose(
            colour * opacity, expected[..., :3] * expected[..., 3:], atol=1e-6
        )
        wrong += not (same_colour and np.allclose(opacity, expected[..., 3:], atol=1e-6))
    judge(
        f"PngSuite files, of {len(files)}, that differ from the expected values", wrong, at_most=0
    )

    rules = Preprocessing(48, 32, 3)
    turned = sorted((data / "image-formats/exif").glob("*.jpg"))
    inputs = np.array([rules(decode(str(file), rules.least_side)) for file in turned], float)
    worst = np.abs(inputs - inputs[0]).mean(axis=(1, 2, 3)).max()
    judge(f"Worst mean error of {len(turned)} EXIF orientations, of 255", worst, at_most=2)


def scale(data):
    for folder in (data / "fashion/train").iterdir():
        Path("large", folder.name).mkdir(parents=True)
        for file in folder.iterdir():
            pixels = np.array(Image.open(file))
            for copy in range(10):
                pixels[0, 0] = copy  # So that no two images are identical.
                png = imagecodecs.png_encode(pixels, level=1)
                Path("large", folder.name, f"{copy}-{file.name}").write_bytes(png)
    os.sync()
    for command, options in (("train", ["--epochs", 6]), ("predict", [])):
        (small, _), (large, private_mb) = (
            _watched(command, folder, *options) for folder in (data / "fashion/train", "large")
        )
        judge(f"{command} on 600,000 images, seconds", large)
        judge("  against 60,000", large / small, at_most=12)
        judge("  peak MB that no file backs, workers included", private_mb, at_most=1000)


def _watched(command, folder, *options):
    for file in Path(folder).glob("*/*"):  # So that neither side waits for the disk.
        file.read_bytes()
    peaks, finished = [0], threading.Event()

    def watch():
        while not finished.wait(0.25):
            try:
                children = psutil.Process().children(recursive=True)
                peaks.append(
                    sum(one.rss - one.shared for one in map(psutil.Process.memory_info, children))
                )
            except psutil.NoSuchProcess:
                continue

    threading.Thread(target=watch, daemon=True).start()
    seconds = imagerec(command, folder, *options).seconds
    finished.set()
    return seconds, max(peaks) / 1e6


if __name__ == "__main__":
    main(
        __doc__,
        {"start-up": start_up, "large-photo": large_photo, "formats": formats, "scale": scale},
    )
