"""The CNN's default width beside another, on sets that played no part in choosing its rule."""

from functools import partial

from measure import imagerec, judge, main

from imagerec import load

# The data set, the size, and a width that is a step above the default.
CASES = [("aerial", 32, 72), ("aerial", 64, 48), ("solar", 32, 48), ("solar", 64, 32)]


def compare(name, size, wider, data):
    for options in ([], ["--width", wider]):
        trained = imagerec(
            "train", data / name, "--model", "cnn", "--size", size, "--no-cache", "--json", *options
        )
        tested = imagerec("evaluate", data / name, "--json")
        title = f"{name}, {size} pixels, width {load('model.npz').settings['width']}"
        judge(f"{title}: validation accuracy", trained.json["val_accuracy"])
        judge("  test accuracy", tested.json["accuracy"])
        judge("  seconds", trained.seconds)


if __name__ == "__main__":
    main(__doc__, {f"{case[0]}-{case[1]}": partial(compare, *case) for case in CASES})
