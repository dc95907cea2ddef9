"""The models of `pretrain`, and `train --unlabelled`, on MNIST. Needs scikit-learn."""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from measure import imagerec, judge, main
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM

LABELS_PER_CLASS = 100
VARIANTS = ["rbm --sampler " + sampler for sampler in ("cd", "pcd", "perturb-and-map")]
VARIANTS += ["gaussian-rbm", "spike-slab-rbm", "subspace-rbm"]


def pretrained(data, options, seconds=600):
    taken = imagerec("pretrain", data / "mnist", "--method", *options.split()).seconds
    judge(f"{options}: seconds", taken, at_most=seconds)


def scored(method, figure, target, seconds, data):
    pretrained(data, method, seconds)
    scores = imagerec("evaluate", data / "mnist", "--checkpoint", "pre.npz", "--json").json
    for name in (name for name in scores if name.startswith(("nats", "squared"))):
        judge(f"{method}: {name}", scores[name], at_most=target if name == figure else None)


def error_of(data, *options):
    seconds = imagerec("train", *options).seconds
    return 100 * (1 - imagerec("evaluate", data, "--json").json["accuracy"]), seconds


def fine_tuned(method, data):
    pretrained(data, method)
    error, seconds = error_of(data / "mnist", data / "mnist", "--init", "pre.npz")
    judge(f"{method}, fine-tuned: error in %", error, at_most=1.25)
    judge(f"{method}, fine-tuned: seconds", seconds, at_most=600)


def few(folder, seed):
    random = np.random.default_rng(seed)
    return [
        file
        for files in (sorted(one.iterdir()) for one in sorted((folder / "train").iterdir()))
        for file in random.permutation(files)[:LABELS_PER_CLASS]
    ]


def pixels(files):
    return np.array([np.ravel(Image.open(file)) for file in files], np.float32) / 255


def features(data):
    test = sorted((data / "mnist/test").glob("*/*"))
    labelled = [few(data / "mnist", seed) for seed in range(3)]
    files = [file for files in (*labelled, test) for file in files]
    labels = np.array([file.parent.name for file in files])

    def accuracy(rows):
        fits = (slice(1000 * seed, 1000 * (seed + 1)) for seed in range(3))
        models = (LogisticRegression(max_iter=1000).fit(rows[fit], labels[fit]) for fit in fits)
        return statistics.mean(model.score(rows[3000:], labels[3000:]) for model in models)

    judge("linear classifier on pixels: accuracy", baseline := round(accuracy(pixels(files)), 4))
    for variant in VARIANTS:
        pretrained(data, f"{variant} --epochs 5")
        imagerec("embed", *files, "--checkpoint", "pre.npz")
        judge("  on its features", accuracy(np.load("features.npz")["features"]), baseline)


def rbm_speed(data):
    rows = pixels(sorted((data / "mnist/train").glob("*/*")))
    started = time.perf_counter()
    BernoulliRBM(500, batch_size=128, n_iter=3).fit(rows)
    theirs = (time.perf_counter() - started) / 3
    options = "pretrain", data / "mnist", "--method", "rbm", "--val-fraction", 0, "--epochs"
    _, short, long = (imagerec(*options, epochs).seconds for epochs in (1, 1, 6))
    judge("rbm, batches of 128: seconds an epoch", ours := (long - short) / 5)
    judge("  times faster than BernoulliRBM", theirs / ours, at_least=2)


def unlabelled(dataset, model, target, data):
    for file in few(data / dataset, 0):
        Path("few", file.parent.name).mkdir(parents=True, exist_ok=True)
        Path("few", file.parent.name, file.name).symlink_to(file)
    options = data / dataset, "few", "--model", model
    without, _ = error_of(*options)
    error, seconds = error_of(*options, "--unlabelled", data / dataset / "train")
    judge(f"{dataset}, {model}, 100 labels a class: error in %", without)
    judge("  with --unlabelled", error, at_most=target or round(without - 2, 2))
    judge("  seconds", seconds, at_most=600)


if __name__ == "__main__":
    main(
        __doc__,
        {
            "autoencoder": partial(scored, "autoencoder", "squared_error", 5, 600),
            "rbm": partial(scored, "rbm", "nats_by_ais", 92, 600),
            "rbm-speed": rbm_speed,
            "features": features,
            "dbn": partial(fine_tuned, "dbn"),
            "dbm": partial(fine_tuned, "dbm"),
            "vae": partial(scored, "vae", "nats_by_importance_sampling", 90, 600),
            "draw": partial(scored, "draw", "nats_bound", 95, 1800),
            "mnist-mlp": partial(unlabelled, "mnist", "mlp", 2.4),
            "mnist-cnn": partial(unlabelled, "mnist", "cnn", 1.0),
            "fashion-cnn": partial(unlabelled, "fashion", "cnn", None),
            "fashion-mlp": partial(unlabelled, "fashion", "mlp", None),
        },
    )
