import ctypes
import os
import sys
from pathlib import Path
from types import SimpleNamespace

import loky
import pytest

from imagerec.runtime import machine

JOB = "slurm/job_7"
CGROUPS = {
    "version 2, nested": (
        f"0::/{JOB}/step_0\n",
        {
            f"{JOB}/step_0/memory.max": "max",
            f"{JOB}/step_0/cpu.max": "max 100000",
            f"{JOB}/memory.max": "5000",
            f"{JOB}/cpu.max": "250000 100000",
            "slurm/memory.max": "9000",
            "slurm/job_8/memory.max": "10",
        },
    ),
    "version 2, throttled": (
        "0::/user.slice/a:b.scope\n",
        {"user.slice/a:b.scope/memory.high": "5000", "cpu.max": "300000 100000"},
    ),
    "version 1, nested": (
        f"4:memory:/{JOB}/step_0\n3:cpuset:/other\n2:cpu,cpuacct:/{JOB}\n0::/\n",
        {
            f"memory/{JOB}/step_0/memory.limit_in_bytes": "9223372036854771712",
            f"memory/{JOB}/memory.limit_in_bytes": "5000",
            f"cpu/{JOB}/cpu.cfs_quota_us": "-1",
            f"cpu/{JOB}/cpu.cfs_period_us": "100000",
            "cpu/slurm/cpu.cfs_quota_us": "150000",
            "cpu/slurm/cpu.cfs_period_us": "50000",
        },
    ),
    "version 1, in a container that sees only its own cgroup": (
        "4:memory:/docker/abc\n2:cpu:/docker/abc\n",
        {
            "memory/memory.limit_in_bytes": "5000",
            "cpu/cpu.cfs_quota_us": "300000",
            "cpu/cpu.cfs_period_us": "100000",
        },
    ),
}


@pytest.fixture(autouse=True)
def _own_cgroups(monkeypatch):
    monkeypatch.setattr(machine, "OWN_CGROUPS", Path("cgroup"))
    monkeypatch.setattr(machine, "CGROUP_ROOT", Path("root"))
    monkeypatch.setattr(loky, "cpu_count", lambda: 64)


@pytest.mark.skipif(os.name != "posix", reason="Cgroups have names that Windows forbids.")
@pytest.mark.parametrize("kind", CGROUPS)
def test_the_tightest_limit_above_the_process_counts(kind):
    own, files = CGROUPS[kind]
    Path("cgroup").write_text(own)
    for name, text in files.items():
        Path("root", name).parent.mkdir(parents=True, exist_ok=True)
        Path("root", name).write_text(text + "\n")
    assert (machine.available_memory(), machine.usable_cores.__wrapped__()) == (5000, 3)


def test_a_system_without_cgroups_has_no_limits():
    assert machine.available_memory() > 1 << 20 and machine.usable_cores.__wrapped__() == 64


@pytest.mark.parametrize(("most", "expected"), [(1 << 40, 128), (32 << 20, 32), (512 << 10, None)])
def test_the_mmap_threshold_is_one_that_glibc_accepts(monkeypatch, most, expected):
    accepted = {}

    def mallopt(option, value):
        return 0 if option == -3 and value > most else accepted.setdefault(option, value)

    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setattr(ctypes, "CDLL", lambda _: SimpleNamespace(mallopt=mallopt))
    machine.keep_freed_memory.__wrapped__()
    assert accepted == ({-3: expected << 20, -1: 1 << 30, -8: 1} if expected else {})
