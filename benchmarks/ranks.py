"""How training scales over MPI ranks. Needs the extra `mpi` and its mpiexec."""

import argparse
import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from measure import IMAGEREC, judge, main, run

import imagerec
from imagerec.training.loop import Trainer
from imagerec.training.optimizer import Optimizer

JOBS = {"cnn": ("cifar10", "--model cnn --flip --epochs 1"), "photos": ("flowers/test", "")}
NETWORKS = {"10 Gbit/s Ethernet": (50e-6, 1.25e9), "100 Gbit/s InfiniBand": (2e-6, 12.5e9)}
OPTIONS = argparse.ArgumentParser(add_help=False)
OPTIONS.add_argument("--runs", type=int, default=3, help="of each side; the median counts")


def two_ranks(name, runs, data):
    """Two unconnected runs at once show what the two cores can give. A rank has one thread."""
    dataset, options = JOBS[name]

    def seconds(ranks, out):
        command = IMAGEREC.with_name("mpiexec"), "-n", ranks, IMAGEREC, "train", data / dataset
        return run(*command, *options.split(), "--threads", 1, "--no-cache", "--out", out).seconds

    def unconnected():
        with ThreadPoolExecutor() as pool:
            return max(pool.map(partial(seconds, 1), ["a.npz", "b.npz"]))

    rounds = [(seconds(2, "model.npz"), unconnected()) for _ in range(runs)]
    together, apart = map(statistics.median, zip(*rounds, strict=True))
    judge(f"{name}: one run on two ranks, seconds", together)
    judge(f"{name}: two unconnected runs at once, seconds", apart)
    judge("  share of their throughput that the ranks keep", apart / 2 / together, at_least=0.9)


def estimate(data):
    """Time the parts of a step on one core, and add a model of the all-reduce."""
    steps, updates = _timed(Trainer, "_step"), _timed(Optimizer, "step")
    imagerec.train(
        data / "cifar10", model="cnn", flip=True, epochs=1, batch_size=64, shard_size=64, threads=1
    )
    update = statistics.median(updates)
    shard = statistics.median(steps) - update
    message = 4 * imagerec.load("model.npz").model.network.size
    judge("A shard of 64 images, ms", 1000 * shard)
    judge("The update, which every rank repeats, ms", 1000 * update)
    judge("The gradient, MB", message / 1e6)
    for name, (latency, bandwidth) in NETWORKS.items():
        for ranks in (2, 4, 16, 64):
            # Reduce-scatter and all-gather, and three small gathers of two rounds each.
            exchange = 8 * math.log2(ranks) * latency + 2 * message * (1 - 1 / ranks) / bandwidth
            gain = (ranks * shard + update) / (shard + update + exchange)
            judge(f"Estimate for {ranks} ranks on {name}, times faster", gain)


def _timed(owner, name):
    seconds, method = [], getattr(owner, name)

    def timed(*arguments):
        started = time.perf_counter()
        method(*arguments)
        seconds.append(time.perf_counter() - started)

    setattr(owner, name, timed)
    return seconds


if __name__ == "__main__":
    runs = OPTIONS.parse_known_args()[0].runs
    measured = {name: partial(two_ranks, name, runs) for name in JOBS}
    main(__doc__, measured | {"estimate": estimate}, parents=[OPTIONS])
