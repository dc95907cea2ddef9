"""Race imagerec against the peers: image folder in, test accuracy out, whole process.

Sides alternate, and each counts its median time. imagerec's time is `train` without the cache,
plus `evaluate`. Needs torch, jax and optax.
"""

import statistics
import sys
from functools import partial
from pathlib import Path

from measure import HERE, imagerec, judge, main, run

RUNS = 3
HAS_BF16 = any(flag in Path("/proc/cpuinfo").read_text() for flag in ("avx512_bf16", "amx_bf16"))
# Accuracy to reach, speed ratio to reach, imagerec's options, peers at the epochs that reach it.
RACES = {
    "fashion-mlp": (0.90, 2.5, "", ["jax-mlp --epochs 7", "torch-mlp --epochs 8 --bf16"]),
    "mnist-mlp": (0.985, 2, "", ["jax-mlp --epochs 3", "torch-mlp --epochs 5 --bf16"]),
    "fashion-cnn": (0.925, 2, "--model cnn --epochs 3", ["torch-cnn --epochs 3 --bf16"]),
    "cifar10-cnn": (
        0.825,
        2,
        "--model cnn --flip --epochs 3",
        ["torch-cnn --epochs 5 --flip --bf16"],
    ),
}


def race(name, data):
    accuracy, ratio, options, peers = RACES[name]
    folder = data / name.partition("-")[0]
    peers = [peer if HAS_BF16 else peer.replace(" --bf16", "") for peer in peers]
    results = {side: [] for side in ("imagerec", *peers)}
    for seed in range(RUNS):
        trained = imagerec("train", folder, "--no-cache", "--seed", seed, *options.split())
        scored = imagerec("evaluate", folder / "test", "--json")
        results["imagerec"].append((trained.seconds + scored.seconds, scored.json["accuracy"]))
        for peer in peers:
            done = run(sys.executable, HERE / "peer.py", *peer.split(), folder, "--seed", seed)
            results[peer].append((done.seconds, float(done.output)))

    medians = {}
    for side, runs in results.items():
        seconds, accuracies = zip(*runs, strict=True)
        medians[side] = statistics.median(seconds)
        judge(f"{name}: {side}, seconds", medians[side])
        floor = accuracy if side == "imagerec" else None
        judge(f"{name}: {side}, accuracy", statistics.mean(accuracies), at_least=floor)
    fastest = min(medians[peer] for peer in peers)
    judge(f"{name}: times faster than the fastest peer", fastest / medians["imagerec"], ratio)


if __name__ == "__main__":
    main(__doc__, {name: partial(race, name) for name in RACES})
