"""Kill runs at random moments, and check what they leave and what resuming gives."""

import random
import signal
import subprocess
import time
from pathlib import Path

from measure import HERE, IMAGEREC, imagerec, judge, main


def _killed(arguments, after, number):
    command = [IMAGEREC, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        time.sleep(after)
        process.send_signal(number)
    return process.returncode


def kill(_):
    """Short runs of a large network, so that many kills land while the file is being written."""
    arguments = ["train", HERE.parent / "data", "--epochs", 1, "--hidden", "3000,3000"]
    arguments += ["--batch-size", 2000, "--shard-size", 2000]
    imagerec(*arguments, "--seed", 1)
    old = Path("model.npz").read_bytes()
    seconds = imagerec(*arguments).seconds
    new, broken, mid_write = Path("model.npz").read_bytes(), 0, 0
    for trial in range(40):
        Path("model.npz").write_bytes(old)
        _killed(arguments, seconds * (0.6 + trial / 80), signal.SIGKILL)
        broken += Path("model.npz").read_bytes() not in (old, new)
        broken += Path("model.prev.npz").read_bytes() != old
        mid_write += Path(".model.npz.part").exists()
        Path(".model.npz.part").unlink(missing_ok=True)
    judge("Kills, of 40, that landed during the write", mid_write, at_least=1)
    judge("Broken checkpoints", broken, at_most=0)


def resume(data):
    arguments = ["train", data / "fashion", "--model", "cnn", "--width", 32, "--epochs", 6]
    imagerec(*arguments, "--out", "whole.npz")
    stops = [(3, signal.SIGINT), (13, signal.SIGKILL), (3, signal.SIGTERM), (2, signal.SIGKILL)]
    chance = random.Random(0)
    statuses = [_killed([*arguments, "--resume"], at + chance.random(), how) for at, how in stops]
    judge("Runs that were stopped before they finished", sum(map(bool, statuses)), len(stops))
    imagerec(*arguments, "--resume")
    same = Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()
    judge("Resumed checkpoint equals the uninterrupted one, byte for byte", same, at_least=1)


if __name__ == "__main__":
    main(__doc__, {"kill": kill, "resume": resume})
