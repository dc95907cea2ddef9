"""Times every command and function, for each family of models, beside the floor of `floor.py`.

Each figure is a whole process, on made-up images in TMPDIR. Names choose the families.
"""

import shutil
import tempfile
import time
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import floor
from measure import IMAGEREC, PYTHON, judge, main, run
from synthetic import Set

from imagerec import load
from imagerec.settings.declarations import PRETRAINED

SETS = {
    "50": Set(50, 2),
    "6,000": Set(6_000, 2),
    "60,000": Set(60_000, 2),
    "600,000": Set(600_000, 2),
    "1,000 classes": Set(60_000, 1000),
    "photos": Set(50, 2, are_photos=True),
}
GROWING = ["6,000", "60,000", "600,000"]
LONG_SECONDS = 15  # A longer job is not repeated through the API.
SHORT_SECONDS = 0.5  # A shorter one counts the better of two runs.
PLOTS = "matplotlib.figure"
SCRATCH = tempfile.TemporaryDirectory()


class Family(NamedTuple):
    settings: dict
    most_images: int = 600_000
    small_size: int | None = None  # For the 16-pixel images, where the default is far larger.


FAMILIES = {
    "mlp": Family({}),
    "cnn": Family({"model": "cnn", "epochs": 1}),
    "resnet18": Family({"model": "resnet18"}, 60_000, 32),
    "resnet50": Family({"model": "resnet50"}, 6_000, 32),
    "dinov2-small": Family({"model": "dinov2-small"}, 6_000, 28),
    "autoencoder": Family({"method": "autoencoder", "epochs": 1}),
    "rbm": Family({"method": "rbm", "epochs": 1}, 60_000),
    "dbm": Family({"method": "dbm", "epochs": 3}, 6_000),
    "vae": Family({"method": "vae", "epochs": 1}, 6_000),
    "draw": Family({"method": "draw", "epochs": 1}, 6_000),
}


class Job(NamedTuple):
    """A command, its twin in the API, and for each image the work that sets the floor."""

    command: str
    call: str | None
    images: int = 0
    decodes: bool = True
    passes: float = 1
    epochs: float = 0
    is_cold: bool = False  # It starts with an empty cache.
    library: str = "numpy"  # What else it cannot do without.


def jobs(settings, images):
    flags = " ".join(f"--{name} {value}" for name, value in settings.items())
    verb = "pretrain" if "method" in settings else "train"
    fit = Job(f"{verb} data --out model.npz {flags}", f"{verb}('data', 'model.npz', **{settings})")
    yield f"{verb}, cold", fit._replace(images=images, epochs=1, is_cold=True)
    passes = settings.get("model") not in PRETRAINED  # Their features are cached.
    yield f"{verb}, warm", fit._replace(images=images, epochs=1, decodes=False, passes=passes)
    yield "embed", Job("embed data --out f.npz", "embed('data', out='f.npz')", images)
    yield "inspect", Job("inspect", "inspect()")
    if verb == "pretrain":
        call = "evaluate_generator('data', 'model.npz')"  # The floor leaves out its sampling.
        yield "evaluate", Job("evaluate data", call, images, passes=0)
        call = "sample('s.png', 'model.npz', images=['one'])"
        yield "sample", Job("sample --checkpoint model.npz --out s.png one", call, 1)
        return
    call = "evaluate('data', include_seen=True)"
    yield "evaluate", Job("evaluate data --include-seen", call, images)
    yield "predict", Job("predict data", "predict('data')", images)
    yield "predict one", Job("predict one", "predict('one')", 1)
    yield "export", Job("export out.onnx", "export('out.onnx')", library="onnx")
    call = "explain('one', out='heat.png')"
    yield "explain", Job("explain one --out heat.png", call, 1, passes=256, library=PLOTS)
    if not settings:
        report = "evaluate('data', include_seen=True, report='r.html')"
        command = "evaluate data --include-seen --report r.html"
        yield "evaluate, page", Job(command, report, images, library=PLOTS)
        yield "check", Job("check data", "check('data')", images, epochs=4, is_cold=True)
        yield "cache info", Job("cache info", None)


@cache
def written(name):
    SETS[name].write(root := Path(SCRATCH.name, name))
    time.sleep(2)  # The cache does not trust fresher files.
    return root


def timed(job, *command):
    def once():
        if job.is_cold:
            shutil.rmtree("cache", ignore_errors=True)
        return run(*command)

    first = once()
    return min([first, once()]) if first.seconds < SHORT_SECONDS else first


def least_seconds(job, folder):
    epochs = job.epochs * load("model.npz").settings["epochs"]
    each = floor.products("model.npz", job.passes, epochs) + job.decodes * floor.decoding(folder)
    return floor.start_up(job.library) + job.images * each


def sweep(family, _):
    print(f"{family:40}{'Command, s':>11}{'API, s':>9}{'Floor, s':>10}{'Ratio':>7}{'Peak MB':>9}")
    settings, most_images, small_size = FAMILIES[family]
    if family in PRETRAINED:  # Keep the download out of the first figure.
        run(IMAGEREC, "train", written("50"), "--model", family, "--size", small_size)
    seconds = {}
    for name, made in SETS.items():
        if made.images > most_images or (made.classes > 2 and "method" in settings):
            continue
        for link, target in (("data", written(name)), ("one", next(written(name).glob("*/*")))):
            Path(link).unlink(missing_ok=True)
            Path(link).symlink_to(target)
        size = {"size": small_size} if small_size and not made.are_photos else {}
        for title, job in jobs(settings | size, made.images):
            command = timed(job, IMAGEREC, *job.command.split())
            through_api = "-"
            if job.call and command.seconds < LONG_SECONDS:
                reading = "for _ in {}: pass" if title.startswith("predict") else "{}"
                script = "import imagerec\n" + reading.format(f"imagerec.{job.call}")
                through_api = f"{timed(job, PYTHON, '-c', script).seconds:.2f}"
            least = least_seconds(job, written(name))
            print(
                f"  {name:15}{title:23}{command.seconds:11.2f}{through_api:>9}{least:10.2f}"
                f"{command.seconds / least:7.1f}{command.peak_mb:9.0f}",
                flush=True,
            )
            seconds[name, title] = command.seconds
    growths = [
        (seconds[large, title] / taken, f"{title}, {small} to {large}")
        for small, large in pairwise(GROWING)
        for (name, title), taken in seconds.items()
        if name == small and (large, title) in seconds
    ]
    if growths:
        growth, where = max(growths)
        judge(f"Most growth for 10 times the images: {where}", growth, at_most=10)


if __name__ == "__main__":
    main(__doc__, {name: partial(sweep, name) for name in FAMILIES}, needs_data=False)
