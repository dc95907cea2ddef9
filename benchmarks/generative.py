"""The models of `pretrain`, and `train --unlabelled`, on MNIST. Needs scikit-learn."""

import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np
from measure import best_seconds, imagerec, judge, main
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import BernoulliRBM

from imagerec import load
from imagerec.runtime.threads import ThreadPool

LABELS_PER_CLASS = 100
PEER_RATES = (0.01, 0.03, 0.1)  # The last is BernoulliRBM's default.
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
    """Both sides have 500 hidden units and batches of 128. They alternate, and the best counts."""
    rows = pixels(sorted((data / "mnist/train").glob("*/*")))
    options = "pretrain", data / "mnist", "--method", "rbm", "--val-fraction", 0, "--epochs"
    peer, short, long = best_seconds(
        lambda: BernoulliRBM(500, batch_size=128, n_iter=3).fit(rows),
        lambda: imagerec(*options, 1),
        lambda: imagerec(*options, 6),
        runs=3,
    )
    judge("rbm, batches of 128: seconds an epoch", ours := (long - short) / 5)
    judge("  times faster than BernoulliRBM", peer / 3 / ours, at_least=1.5)


def rbm_likelihood(data):
    """Three epochs of ours, as a whole process, against ten of BernoulliRBM at its best rate."""
    random = np.random.default_rng(0)
    train, test = (pixels(sorted(data.glob(f"mnist/{part}/*/*"))) for part in ("train", "test"))
    train, test = ((random.random(one.shape) < one).astype(np.float32) for one in (train, test))
    options = "--method", "rbm", "--val-fraction", 0, "--epochs", 3
    seconds = imagerec("pretrain", data / "mnist", *options).seconds
    machine = load("pre.npz").model.layer

    def nats():
        with ThreadPool() as pool:
            return float(machine.likelihood(pool)(test, random)["nats_by_ais"].mean())

    ours, peers = nats(), []
    for rate in PEER_RATES:
        started = time.perf_counter()
        peer = BernoulliRBM(500, learning_rate=rate, batch_size=128, random_state=0).fit(train)
        taken = time.perf_counter() - started
        # Our machine takes the peer's weights, so that one estimator scores both.
        machine.weight.value[...] = peer.components_.T
        machine.visible.value[...] = peer.intercept_visible_
        machine.hidden.value[...] = peer.intercept_hidden_
        peers.append((nats(), taken))
        judge(f"BernoulliRBM at rate {rate}: nats", peers[-1][0])
    best, taken = min(peers)
    judge("rbm: nats", ours, at_most=round(best, 1))
    judge("  times faster", taken / seconds, at_least=2)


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
            "rbm-likelihood": rbm_likelihood,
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
