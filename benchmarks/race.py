"""Race imagerec against the peers, whole process. Needs torch, jax and optax.

Sides alternate, and each counts its median time. From folder to test accuracy, imagerec's time is
`train` without the cache, plus `evaluate`.
"""

import argparse
import statistics
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from measure import HERE, imagerec, judge, main, run

RUNS = 3
HAS_BF16 = any(flag in Path("/proc/cpuinfo").read_text() for flag in ("avx512_bf16", "amx_bf16"))
BF16 = " --bf16" if HAS_BF16 else ""
OPTIONS = argparse.ArgumentParser(add_help=False)
OPTIONS.add_argument("--quick", action="store_true", help="run each peer once, and no twin")


class Race(NamedTuple):
    accuracy: float
    ratio: float
    options: str
    peers: list[str]  # For peer.py, at the epochs that reach the accuracy.
    twin: str  # For torch_twin.py.


RACES = {
    "fashion-mlp": Race(
        0.90,
        3.5,
        "",
        ["jax-mlp --epochs 7", f"torch-mlp --epochs 8{BF16}"],
        f"train-mlp --epochs 4{BF16}",
    ),
    "mnist-mlp": Race(
        0.985,
        3,
        "",
        ["jax-mlp --epochs 3", f"torch-mlp --epochs 5{BF16}"],
        f"train-mlp --epochs 4{BF16}",
    ),
    "fashion-cnn": Race(
        0.925,
        2.5,
        "--model cnn --epochs 3",
        [f"torch-cnn --epochs 3{BF16}"],
        f"train-cnn --epochs 3{BF16}",
    ),
    "cifar10-cnn": Race(
        0.825,
        2.5,
        "--model cnn --flip --epochs 3",
        [f"torch-cnn --epochs 5 --flip{BF16}"],
        f"train-cnn --epochs 3 --flip{BF16}",
    ),
}


def peer(script, options, *arguments):
    return run(sys.executable, HERE / script, *options.split(), *arguments)


def race(name, is_quick, data):
    accuracy, ratio, options, peers, twin = RACES[name]
    folder = data / name.partition("-")[0]
    scripts = dict.fromkeys(peers, "peer.py") | ({} if is_quick else {twin: "torch_twin.py"})
    results = {side: [] for side in ("imagerec", *scripts)}
    for seed in range(RUNS):
        trained = imagerec("train", folder, "--no-cache", "--seed", seed, *options.split())
        scored = imagerec("evaluate", folder / "test", "--include-seen", "--json")
        results["imagerec"].append((trained.seconds + scored.seconds, scored.json["accuracy"]))
        for side, script in () if is_quick and seed else scripts.items():
            done = peer(script, side, folder, "--seed", seed)
            results[side].append((done.seconds, float(done.output)))

    medians = {}
    for side, runs in results.items():
        seconds, accuracies = zip(*runs, strict=True)
        medians[side] = statistics.median(seconds)
        judge(f"{name}: {side}, seconds", medians[side])
        floor = accuracy if side == "imagerec" else None
        judge(f"{name}: {side}, accuracy", statistics.mean(accuracies), at_least=floor)
    fastest = min(medians[side] for side in peers)
    judge(f"{name}: times faster than the fastest peer", fastest / medians["imagerec"], ratio)
    if twin in medians:
        judge("  than PyTorch with our recipe", medians[twin] / medians["imagerec"])


def predict(name, model, data):
    """Label the training folder, against a DataLoader script with the same weights."""
    folder = data / name / "train"
    imagerec("train", folder, "--model", model, "--epochs", 1)
    script = partial(peer, "torch_twin.py")
    sides = {
        "imagerec": lambda: imagerec("predict", folder),
        "float32": lambda: script("predict", folder, "--checkpoint", "model.npz"),
    }
    if HAS_BF16:
        sides["bf16"] = lambda: script("predict --bf16", folder, "--checkpoint", "model.npz")
    rounds = [{side: go() for side, go in sides.items()} for _ in range(RUNS)]
    medians = {side: statistics.median(one[side].seconds for one in rounds) for side in sides}
    ours, theirs = (
        {line.rpartition("\t")[0] for line in rounds[0][side].output.splitlines()}
        for side in ("imagerec", "float32")
    )
    title = f"predict {name}, {model}"
    judge(f"{title}: share of labels that agree", len(ours & theirs) / len(ours), at_least=0.999)
    for side, seconds in medians.items():
        judge(f"{title}: {side}, seconds", seconds)
    ours = medians.pop("imagerec")
    judge(f"{title}: times faster than PyTorch", min(medians.values()) / ours, at_least=2)


if __name__ == "__main__":
    is_quick = OPTIONS.parse_known_args()[0].quick
    races = {name: partial(race, name, is_quick) for name in RACES}
    for model in ("mlp", "cnn"):
        races[f"predict-{model}"] = partial(predict, "fashion", model)
    main(__doc__, races, parents=[OPTIONS])
