"""Times every command and function, for each family of models, beside the floor of `floor.py`.

Each figure is a whole process, on made-up images in TMPDIR. Names choose the families.
"""

import argparse
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import floor
import numpy as np
from measure import IMAGEREC, PYTHON, judge, main, run
from PIL import Image
from synthetic import Set

from imagerec import load
from imagerec.settings.declarations import AUTO, PRETRAINED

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
MOST_IN_MEMORY = 60_000
SCRATCH = tempfile.TemporaryDirectory()
OPTIONS = argparse.ArgumentParser(add_help=False)
OPTIONS.add_argument("--most-images", type=int, default=600_000, help="leave out larger sets")


class Family(NamedTuple):
    settings: dict
    most_images: int = 600_000
    small_size: int | None = None  # For the 16-pixel images, where the default is far larger.
    only_photos: bool = False


FAMILIES = {
    "mlp": Family({"model": "mlp"}),
    "auto": Family({"model": AUTO}, only_photos=True),  # On small images it is the MLP.
    "tags": Family({"model": "mlp", "labels": "tags.csv"}, 60_000),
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

    command: str | None
    call: str | None
    images: int = 0
    decodes: bool = True
    passes: float = 1
    epochs: float = 0
    is_cold: bool = False  # It starts with an empty cache.
    library: str = "numpy"  # What else it cannot do without.


def flags(settings):
    return " ".join(f"--{name} {value}" for name, value in settings.items())


def chosen(settings, *names):
    return {name: settings[name] for name in names if name in settings}


def jobs(settings, images):
    """Yield each job with its title. The first writes the model that the others use."""
    verb = "pretrain" if "method" in settings else "train"
    has_backbone = settings.get("model") in (AUTO, *PRETRAINED)
    fit = Job(
        f"{verb} data --out model.npz {flags(settings)}",
        f"{verb}('data', 'model.npz', **{settings})",
        images,
        epochs=1,
    )
    yield from cold_and_warm(verb, fit, has_backbone)
    yield "embed", Job("embed data --out f.npz", "embed('data', out='f.npz')", images)
    yield "inspect", Job("inspect", "inspect()")
    if verb == "pretrain":
        yield from generator_jobs(images)
        return
    yield from classifier_jobs(chosen(settings, "labels"), images, has_backbone)
    if "labels" in settings:
        return
    if has_backbone or settings["model"] == "mlp":
        yield from unlabelled_jobs(settings, images, has_backbone)
    if settings["model"] in ("mlp", AUTO):
        report = "evaluate('data', include_seen=True, report='r.html')"
        command = "evaluate data --include-seen --report r.html"
        yield "evaluate, page", Job(command, report, images, library=PLOTS)
        yield "check", Job("check data", "check('data')", images, epochs=4, is_cold=True)
        yield "cache info", Job("cache info", None)
    if images <= MOST_IN_MEMORY:
        arrays = "numpy.load('images.npy')"
        call = f"ImageClassifier(**{settings}).fit({arrays}, numpy.load('labels.npy'))"
        yield "fit arrays", Job(None, call, images, decodes=False, epochs=1, is_cold=True)
        yield "predict arrays", Job(None, f"predict({arrays})", images, decodes=False)


def cold_and_warm(title, job, has_backbone):
    """The cache spares the decoding, and a backbone's pass too."""
    yield f"{title}, cold", job._replace(is_cold=True)
    yield f"{title}, warm", job._replace(decodes=False, passes=0 if has_backbone else job.passes)


def generator_jobs(images):
    call = "evaluate_generator('data', 'model.npz')"  # The floor leaves out its sampling.
    yield "evaluate", Job("evaluate data", call, images, passes=0)
    call = "sample('s.png', 'model.npz', images=['one'])"
    yield "sample", Job("sample --checkpoint model.npz --out s.png one", call, 1)


def classifier_jobs(labels, images, has_backbone):
    call = f"evaluate('data', include_seen=True, **{labels})"
    evaluate = Job(f"evaluate data --include-seen {flags(labels)}", call, images)
    yield from (
        cold_and_warm("evaluate", evaluate, True) if has_backbone else [("evaluate", evaluate)]
    )
    yield "predict", Job("predict data", "predict('data')", images)
    yield "predict one", Job("predict one", "predict('one')", 1)
    yield "export", Job("export out.onnx", "export('out.onnx')")
    call = "explain('one', out='heat.png')"
    yield "explain", Job("explain one --out heat.png", call, 1, passes=256, library=PLOTS)


def unlabelled_jobs(settings, images, has_backbone):
    """These need no checkpoint. They use the family's backbone, or else the pixels."""
    basis = chosen(settings, "model", "size") if has_backbone else {"model": "pixels"}
    call = f"embed('data', out='f.npz', **{basis})"
    embed = Job(f"embed data --out f.npz {flags(basis)}", call, images, passes=has_backbone)
    yield from cold_and_warm("embed --model", embed, has_backbone)
    command, call = f"cluster data {flags(basis)}", f"cluster('data', **{basis})"
    yield from cold_and_warm("cluster", embed._replace(command=command, call=call), has_backbone)


@cache
def written(name):
    SETS[name].write(root := Path(SCRATCH.name, name))
    time.sleep(2)  # The cache does not trust fresher files.
    return root


def save_arrays(root, folder, reduction):
    files = sorted(root.glob("*/*"))
    np.save(folder / "images.npy", [np.asarray(Image.open(one).reduce(reduction)) for one in files])
    np.save(folder / "labels.npy", [one.parent.name for one in files])


def lay_out(name, settings):
    """Put the set in the working folder, in each form that a job reads."""
    root = written(name)
    for link, target in (("data", root), ("one", next(root.glob("*/*")))):
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target)
    if "labels" in settings:  # Each image has its class, and every third has a second tag.
        rows = (
            f"{file.relative_to(root)},{file.parent.name}{';third' * (number % 3 == 0)}\n"
            for number, file in enumerate(sorted(root.glob("*/*")))
        )
        Path("tags.csv").write_text("path,tags\n" + "".join(rows))
    elif "model" in settings and SETS[name].images <= MOST_IN_MEMORY:
        with ProcessPoolExecutor(1) as pool:  # Our own peak memory would count in every job's.
            pool.submit(save_arrays, root, Path.cwd(), 8 if SETS[name].are_photos else 1).result()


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


def measure(title, job):
    """Return the job's runs as a command and through the API. Either may be None."""
    command = job.command and timed(job, IMAGEREC, *job.command.split())
    if not job.call or (command and command.seconds > LONG_SECONDS):
        return command, None
    reading = "for _ in {}: pass" if title.startswith("predict") else "{}"
    imports = "import imagerec\n" if job.command else "import imagerec, numpy\n"
    return command, timed(job, PYTHON, "-c", imports + reading.format(f"imagerec.{job.call}"))


def sweep(family, limit, _):
    print(f"{family:40}{'Command, s':>11}{'API, s':>9}{'Floor, s':>10}{'Ratio':>7}{'Peak MB':>9}")
    settings, most_images, small_size, only_photos = FAMILIES[family]
    if family in (AUTO, *PRETRAINED):  # Keep the download out of the first figure.
        run(IMAGEREC, "embed", next(written("photos").glob("*/*")), "--model", family)
    seconds = {}
    for name, made in SETS.items():
        if made.images > min(most_images, limit) or (only_photos and not made.are_photos):
            continue
        if made.classes > 2 and "method" in settings:
            continue
        lay_out(name, settings)
        size = {"size": small_size} if small_size and not made.are_photos else {}
        for title, job in jobs(settings | size, made.images):
            runs = measure(title, job)
            command, call = (f"{one.seconds:.2f}" if one else "-" for one in runs)
            first, least = runs[0] or runs[1], least_seconds(job, written(name))
            print(
                f"  {name:15}{title:23}{command:>11}{call:>9}{least:10.2f}"
                f"{first.seconds / least:7.1f}{first.peak_mb:9.0f}",
                flush=True,
            )
            seconds[name, title] = first.seconds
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
    limit = OPTIONS.parse_known_args()[0].most_images
    sweeps = {name: partial(sweep, name, limit) for name in FAMILIES}
    main(__doc__, sweeps, needs_data=False, parents=[OPTIONS])
