"""How the CNN's training scales over MPI ranks. Needs the extra `mpi` and its mpiexec."""

import math
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from measure import IMAGEREC, judge, main, run

import imagerec
from imagerec.training.loop import Trainer
from imagerec.training.optimizer import Optimizer

RUNS = 3
OPTIONS = ["--model", "cnn", "--flip", "--epochs", 2, "--threads", 1, "--no-cache"]
NETWORKS = {"10 Gbit/s Ethernet": (50e-6, 1.25e9), "100 Gbit/s InfiniBand": (2e-6, 12.5e9)}


def two_ranks(data):
    def seconds(ranks, *options):
        command = IMAGEREC.with_name("mpiexec"), "-n", ranks, IMAGEREC, "train", data / "cifar10"
        return run(*command, *OPTIONS, *options).seconds

    def two_separate_runs():
        with ThreadPoolExecutor() as pool:
            return max(pool.map(lambda name: seconds(1, "--out", name), ["a.npz", "b.npz"]))

    rounds = [(seconds(1), seconds(2), two_separate_runs()) for _ in range(RUNS)]
    one, two, separate = map(statistics.median, zip(*rounds, strict=True))
    judge("One rank of one thread, seconds", one)
    judge("Two ranks of one thread, seconds", two)
    judge("  times faster", one / two, at_least=1.7)
    judge("What the machine allows: the throughput of two separate runs", 2 * one / separate)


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
    main(__doc__, {"two-ranks": two_ranks, "estimate": estimate})
