"""The defaults on folders of photos, as whole processes, beside PyTorch.

Needs torch, timm, transformers and scikit-learn. `explain` is compared with the program that
IMAGEREC_0_2_0 names, which is an install of that version.
"""

import os
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
from measure import HERE, best_seconds, imagerec, judge, main, run

SETS = ("flowers", "groceries", "aerial", "solar")
pytorch = partial(run, sys.executable, HERE / "torch_backbones.py")


def train_and_test(folder, test, *options):
    """Return the seconds of both commands, the accuracy in percent, and training's peak in MB."""
    trained = imagerec("train", folder, "--no-cache", *options)
    tested = imagerec("evaluate", test, "--include-seen", "--json")
    return trained.seconds + tested.seconds, 100 * tested.json["accuracy"], trained.peak_mb


def race(data):
    our_seconds, their_seconds, leads = 0, 0, []
    for name in SETS:
        seconds, accuracy, peak = train_and_test(data / name, data / name / "test")
        probe = pytorch("probe", data / name)
        our_seconds, their_seconds = our_seconds + seconds, their_seconds + probe.seconds
        leads.append(accuracy - 100 * probe.json)
        judge(f"{name}: accuracy", accuracy)
        judge("  points ahead of the probe", leads[-1], at_least=-1)
        judge("  training's peak, MB", peak, at_most=600)
        judge("  checkpoint, MB", Path("model.npz").stat().st_size / 1e6, at_most=30)
    judge("times faster than the probe", their_seconds / our_seconds, at_least=2.5)
    judge("mean points ahead", np.mean(leads), at_least=1)


def fine_tune(data):
    seconds, accuracy, peak = train_and_test(data / "solar", data / "solar/test", "--fine-tune")
    theirs = pytorch("fine-tune", data / "solar")
    judge("solar, fine-tuned: accuracy", accuracy, at_least=91.5)
    judge("  PyTorch's ResNet-18", 100 * theirs.json)
    judge("  time, as a multiple of PyTorch's", seconds / theirs.seconds, at_most=1.5)
    judge("  training's peak, MB", peak, at_most=600)


def few_flowers(data, seed, count=5):
    random, folder = np.random.default_rng(seed), Path(f"few-{seed}")
    for source in sorted((data / "flowers/train").iterdir()):
        (folder / source.name).mkdir(parents=True)
        for path in random.choice(sorted(source.iterdir()), count, replace=False):
            shutil.copy(path, folder / source.name)
    return folder


def five_a_class(data):
    scores = [train_and_test(few_flowers(data, n), data / "flowers/test")[1] for n in range(10)]
    judge("five flower photos a class: mean accuracy of 10 draws", np.mean(scores), at_least=92)
    judge("  the worst draw", min(scores))


def export(name, data):
    from PIL import Image

    from imagerec.onnx.engine import import_runtime

    imagerec("train", data / name)
    imagerec("export", "model.onnx")
    session = import_runtime().InferenceSession("model.onnx")
    size, classes = session.get_inputs()[0].shape[1:3], sorted(os.listdir(data / name / "train"))
    agreements = []
    for line in imagerec("predict", data / name / "test").output.splitlines():
        path, label, _ = line.split("\t")
        image = np.float32(Image.open(path).convert("RGB").resize(size))
        agreements.append(classes[session.run(None, {"images": image[None]})[0].argmax()] == label)
    judge(f"{name}: labels on which the export agrees, %", 100 * np.mean(agreements), at_least=99)


def one_photo(data):
    import torch
    from torch_backbones import published

    photo = min((data / "flowers/test").glob("*/*"))
    imagerec("train", few_flowers(data, 0))
    model = published("dinov2-small")[0]
    # Its own type of output could not be loaded without transformers.
    model.register_forward_hook(lambda _, __, output: output.last_hidden_state)
    torch.export.save(torch.export.export(model, (torch.zeros(1, 3, 224, 224),)), "exported.pt2")
    mine, usual, exported = best_seconds(
        partial(imagerec, "predict", photo),
        partial(pytorch, "predict", photo),
        partial(pytorch, "exported", photo),
        runs=2,
    )
    judge("predict on one photo, seconds", mine)
    judge("  times faster than PyTorch with transformers", usual / mine, at_least=8)
    judge("  times faster than an exported PyTorch program", exported / mine)


def explain(data):
    photo, folder = min((data / "flowers/test").glob("*/*")), few_flowers(data, 0)
    imagerec("train", folder)
    (mine,) = best_seconds(partial(imagerec, "explain", photo, "--out", "new.png"), runs=2)
    judge("explain on one photo, seconds", mine)
    if released := os.environ.get("IMAGEREC_0_2_0"):
        run(released, "train", folder, "--model", "dinov2-small", "--out", "old.npz")
        old = run(released, "explain", photo, "--checkpoint", "old.npz", "--out", "old.png")
        judge("  times faster than 0.2.0", old.seconds / mine, at_least=4)


if __name__ == "__main__":
    benchmarks = (race, fine_tune, five_a_class, one_photo, explain)
    exports = {f"export-{name}": partial(export, name) for name in SETS}
    main(__doc__, {one.__name__.replace("_", "-"): one for one in benchmarks} | exports)
