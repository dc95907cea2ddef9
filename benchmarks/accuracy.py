"""Test accuracy, time, peak memory and calibration of whole runs."""

from functools import partial
from pathlib import Path

from measure import imagerec, judge, main

# Data set, options, then the targets: accuracy, seconds, megabytes, calibration error.
RUNS = {
    "fashion-mlp": ("fashion", "", 0.90, None, 400, 0.03),
    "cifar10-mlp": ("cifar10", "", 0.56, None, None, 0.03),
    "fashion-cnn": ("fashion", "--model cnn", None, None, None, 0.03),
    "cifar10-cnn": ("cifar10", "--model cnn --flip", None, None, 1000, 0.03),
    "flowers-mlp": ("flowers", "--model mlp", None, None, None, None),
    "flowers-cnn": ("flowers", "--model cnn --flip", 0.72, 180, None, None),
    "cifar10-best": ("cifar10", "--config cnn-best --flip", 0.90, 900, 1000, None),
    "fashion-best": ("fashion", "--config cnn-best --flip", 0.945, 900, None, None),
    "mnist-best": ("mnist", "--config cnn-best", 0.996, 900, None, None),
    "flowers-resnet18": ("flowers", "--model resnet18", 0.87, None, 1500, None),
    "flowers-resnet50": ("flowers", "--model resnet50", None, None, 1500, None),
    "flowers-dinov2": ("flowers", "--model dinov2-small", 0.965, None, 1500, None),
    "flowers-fine-tuned": ("flowers", "--model resnet18 --fine-tune --flip", 0.91, 300, None, None),
}


def whole_run(name, data):
    dataset, options, accuracy, seconds, megabytes, calibration = RUNS[name]
    trained = imagerec("train", data / dataset, *options.split())
    scores = imagerec("evaluate", data / dataset, "--json").json
    judge(f"{name}: test accuracy", scores["accuracy"], at_least=accuracy)
    judge(f"{name}: training seconds", trained.seconds, at_most=seconds)
    judge(f"{name}: peak MB", trained.peak_mb, at_most=megabytes)
    judge(f"{name}: calibration error", scores["calibration_error"], at_most=calibration)
    if options.startswith(("--model resnet", "--model dino")) and "--fine-tune" not in options:
        again = imagerec("train", data / dataset, *options.split())
        judge(f"{name}: seconds to train again", again.seconds)


def five_photos(data):
    for folder in (data / "flowers/train").iterdir():
        Path("five", folder.name).mkdir(parents=True)
        for photo in sorted(folder.iterdir())[:5]:
            Path("five", folder.name, photo.name).symlink_to(photo)
    imagerec("train", "five", "--model", "dinov2-small")
    accuracy = imagerec("evaluate", data / "flowers", "--json").json["accuracy"]
    judge("five photos a class, dinov2-small: test accuracy", accuracy, at_least=0.85)


def time_budget(data):
    for dataset, model in (("fashion", "mlp"), ("cifar10", "cnn"), ("flowers", "resnet18")):
        seconds = imagerec("train", data / dataset, "--model", model, "--time", "20s").seconds
        judge(f"--time 20s, {model}: relative miss", abs(seconds / 20 - 1), at_most=0.1)


if __name__ == "__main__":
    runs = {name: partial(whole_run, name) for name in RUNS}
    main(__doc__, runs | {"five-photos": five_photos, "time-budget": time_budget})
