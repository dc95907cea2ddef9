"""What the benchmarks share: running a process, timing it, and judging a figure."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent

IMAGEREC = Path(os.environ.get("IMAGEREC", Path(sys.executable).with_name("imagerec"))).absolute()
PYTHON = IMAGEREC.with_name("python")
_missed = []


class Measured(NamedTuple):
    seconds: float
    peak_mb: float
    output: str

    @property
    def json(self):
        return json.loads(self.output)


def run(*command, **options) -> Measured:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=errors, **options)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0)
        errors.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{errors.read()[-2000:]}")
        return Measured(seconds, usage.ru_maxrss / 1000, out.read())


def imagerec(*arguments, **options) -> Measured:
    return run(IMAGEREC, *arguments, **options)


def best_seconds(*functions, runs=5) -> list[float]:
    """Time the functions in turn, so that a change in the machine's load hits them all alike."""
    times = [[] for _ in functions]
    for _ in range(runs):
        for function, taken in zip(functions, times, strict=True):
            time.sleep(0.1)  # The other side's idle threads spin for a while.
            started = time.perf_counter()
            function()
            taken.append(time.perf_counter() - started)
    return list(map(min, times))


def judge(name, value, at_least=None, at_most=None):
    """Print a figure beside its target, if it has one."""
    line = f"{name:64} {value:10.4g}"
    if at_least is not None or at_most is not None:
        is_met = value >= at_least if at_most is None else value <= at_most
        target = f"at least {at_least}" if at_most is None else f"at most {at_most}"
        line += f"   {target}: {'met' if is_met else 'MISSED'}"
        _missed.extend([] if is_met else [name])
    print(line, flush=True)


def main(description, benchmarks, needs_data=True, parents=()):
    """Call each named function with the data folder, in an empty folder with an empty cache."""
    if pinned := [name for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE") if name in os.environ]:
        sys.exit(f"Unset {' and '.join(pinned)}, which pin OpenBLAS to an older kernel.")
    parser = argparse.ArgumentParser(description=description, parents=parents)
    parser.add_argument("names", nargs="*", help=", ".join(benchmarks))
    parser.add_argument("--data", type=Path, required=needs_data, help="see docs/benchmarks.md")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each model")
    arguments = parser.parse_args()
    data, keep = (path and path.resolve() for path in (arguments.data, arguments.keep))
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    for name in arguments.names or benchmarks:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            os.environ["XDG_CACHE_HOME"] = os.path.join(folder, "cache")
            benchmarks[name](data)
            for model in Path().glob("*.npz") if keep else []:
                shutil.copy(model, keep / f"{name}-{model.name}")
            os.chdir(HERE)
    sys.exit(bool(_missed))
