"""Real ranks, started by the mpiexec that is installed beside this Python."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import COMMAND, REPOSITORY, in_subprocess, weights, write_classes
from numpy.testing import assert_allclose, assert_array_equal

import imagerec
from imagerec.runtime import extras
from imagerec.runtime.machine import usable_cores

MPIEXEC = Path(sys.executable).with_name("mpiexec")
SCRIPT = [sys.executable, Path(__file__).with_name("on_ranks.py")]
TRAIN = ["train", "data", "--epochs", "6", "--batch-size", "16", "--shard-size", "8"]

pytestmark = pytest.mark.skipif(not MPIEXEC.exists(), reason="Needs the mpiexec of mpich.")


@pytest.fixture(autouse=True)
def _data():
    write_classes("data", (17, 23, 13))


def launch(ranks, *command):
    words = [MPIEXEC, "-n", str(ranks), *command]
    environment = os.environ | {"PYTHONPATH": f"{REPOSITORY}{os.pathsep}{REPOSITORY}/tests"}
    return subprocess.run(words, capture_output=True, text=True, timeout=120, env=environment)


def on_ranks(ranks, function, *arguments):
    return launch(ranks, *SCRIPT, function, *map(json.dumps, arguments))


def arrays(path):
    return imagerec.load(path).model.network.arrays()


def test_one_two_and_three_ranks_agree(backbone):
    write_classes("more", 21, seed=1)
    Path("data/cat/broken.png").write_text("no picture")
    # Five shards fall unevenly on two ranks and on three. SGD does not magnify rounding errors.
    steps = {"epochs": 2, "batch_size": 22, "shard_size": 5, "optimizer": "sgd", "lr": 0.02}
    # At the kinks of a CNN's many ReLUs and maxima, one rounding error can redirect a gradient.
    conv = {"type": "conv", "channels": 8}
    smooth = [conv, *({"type": kind} for kind in ("average_pool", "batch_norm", "tanh")), conv]
    cases = {
        "mlp": steps | {"pca": 8, "flip": True, "folds": 2},
        "idle-ranks": steps | {"shard_size": 22, "shift": 0.1, "val_fraction": 0.02},
        "cnn": steps | {"model": "cnn", "layers": smooth, "optimizer": "muon", "lr": 0.002},
        "backbone": steps | backbone("resnet18") | {"epochs": 1, "batch_size": 64},
        "unlabelled": steps | {"unlabelled": "more"},
        "rbm": steps | {"method": "rbm", "hidden": 6},
        "vae": steps | {"method": "vae", "hidden": 6, "code": 2, "lr": 0.002},
    }
    done = on_ranks(3, "compare", cases)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("only 1 of 3 ranks can train") == 1
    for name in cases:
        alone = imagerec.load(f"{name}-1.npz")
        for path in (f"{name}-2.npz", f"{name}-3.npz"):
            shared = imagerec.load(path)
            assert shared.settings == alone.settings
            assert shared.scores == pytest.approx(alone.scores, rel=1e-3)
            assert_array_equal(shared.val_hashes, alone.val_hashes)
            for key, array in arrays(f"{name}-1.npz").items():
                assert_allclose(arrays(path)[key], array, 1e-3, 1e-5, err_msg=f"{path} {key}")


def test_ranks_share_the_files_the_images_and_the_cores():
    shutil.rmtree("data")
    files = write_classes("data", 400)
    assert on_ranks(3, "shares").returncode == 0
    reports = [json.loads(Path(f"rank-{rank}.json").read_text()) for rank in range(3)]
    assert sorted(path for one in reports for path in one["decoded"]) == sorted(map(str, files))
    for one in reports:
        assert max(len(one["decoded"]), *one["held"]) < 0.4 * len(files)
        assert one["threads"] == max(1, usable_cores() // 3)


def test_one_rank_speaks_and_decisions_are_taken_together():
    wild = ["--lr", "1e6", "--patience", "2", "--time", "30s", "--shard-size", "8", "--json"]
    done = launch(2, *COMMAND, "train", "data", *wild)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["restarts"] == done.stderr.count("Restarting") > 0
    assert json.loads(done.stdout)["seconds"] < 20  # It stopped early.
    assert [file.name for file in Path().glob("*.npz")] == ["model.npz"]


def test_a_time_budget_ends_all_ranks():
    done = launch(2, *COMMAND, "pretrain", "data", "--method", "rbm", "--time", "2s", "--json")
    assert 1.5 < json.loads(done.stdout)["seconds"] < 10


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--lr", "-1"], 2, "--lr must be"),
        (["--folds", "x"], 2, "not a valid integer"),
        (["--min-class-recall", "0", "--baseline", "absent.npz"], 1, "absent.npz"),
        (["--out", "data"], 1, "not a writable file"),
        (["--out", "."], 1, "Cannot write"),
        (["--epochs", "1", "--lr", "1e-9", "--min-accuracy", "1"], 3, "Gate missed"),
    ],
)
def test_an_error_is_told_once_with_its_status(arguments, status, message):
    done = launch(2, *COMMAND, "train", "data", *arguments)
    assert (done.returncode, done.stderr.count(message)) == (status, 1), done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (["absent"], "Rank 1 on "),
        (["other"], "different files"),
        (["data", "--seed", "1"], "different options"),
        (["data", "--threads", "0"], "Rank 1 on "),
    ],
)
def test_ranks_that_differ_are_refused(second, message):
    write_classes("other", 9)
    done = launch(1, *COMMAND, "train", "data", ":", "-n", "1", *COMMAND, "train", *second)
    assert (done.returncode, done.stderr.count(message)) == (1, 1), done.stderr
    assert not Path("model.npz").exists()


@pytest.mark.parametrize(
    ("how", "message"),
    [("raise", "failed: out of memory"), ("SIGTERM", "Add --resume"), ("SIGKILL", "TERMINATION")],
)
def test_a_rank_that_fails_ends_the_job_and_resuming_continues_it(how, message):
    failed = on_ranks(2, "fail_at", 7, how, *TRAIN)
    assert failed.returncode and message in failed.stdout + failed.stderr
    assert not Path("model.npz").exists()
    assert "Resuming at" in launch(2, *COMMAND, *TRAIN, "--resume").stderr
    launch(2, *COMMAND, *TRAIN, "--out", "unbroken.npz")
    assert_array_equal(weights(), weights("unbroken.npz"))


@pytest.mark.parametrize("sign", ["PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"])
def test_several_ranks_need_the_extra(run, monkeypatch, sign):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    monkeypatch.setenv(sign, "4")
    assert "pip install mpi4py" in run(*TRAIN, status=1).stderr
    assert not Path("model.npz").exists()
    run(*TRAIN, "--no-mpi")
    monkeypatch.setenv(sign, "1")
    run(*TRAIN)


def test_a_rank_that_never_joins_does_not_hang_the_others():
    script = (
        "import imagerec.cli.launcher as l, imagerec.cli.main as m; l.JOINING_SECONDS = 1; m.main()"
    )
    done = launch(1, sys.executable, "-c", script, *TRAIN, ":", "-n", "1", "false")
    assert done.returncode and "Timeout" in done.stderr


def test_a_launcher_of_another_library_is_refused():
    done = in_subprocess(*TRAIN, env=os.environ | {"OMPI_COMM_WORLD_SIZE": "2"}, text=True)
    assert done.returncode == 1 and "cannot find each other" in done.stderr


# Plays srun's part: the first task leads a session on a terminal, and its variables name 4 ranks.
SRUN_PTY = """
import os, pty, sys
child, terminal = pty.fork()
if child == 0:
    os.environ |= {"SLURM_STEP_NUM_TASKS": "4", "PMI_SIZE": "4", "SLURM_PTY_PORT": "1"}
    os.environ["SLURM_TASK_PID"] = str(os.getpid())
    os.execvp("sh", ["sh", *sys.argv[1:]])
os.waitpid(child, 0)
"""
WHO_AM_I = "from imagerec.cli import launcher; print(launcher._typed_in_srun_shell())"


@pytest.mark.parametrize(
    ("shell", "launcher", "answers"),
    [("-mc", "", "True"), ("-c", "", "False"), ("-mc", f"{MPIEXEC} -n 2", "False False")],
    ids=["typed", "a script that srun started", "mpiexec typed"],
)
def test_only_a_command_typed_in_an_srun_shell_is_alone(shell, launcher, answers):
    line = f"{launcher} {sys.executable} -c '{WHO_AM_I}' > answers; true"
    subprocess.run([sys.executable, "-c", SRUN_PTY, shell, line], check=True, timeout=60)
    assert Path("answers").read_text().split() == answers.split()


def test_training_runs_in_an_srun_shell():
    line = " ".join([*COMMAND, *TRAIN, "2> log; true"])
    subprocess.run([sys.executable, "-c", SRUN_PTY, "-mc", line], check=True, timeout=60)
    assert Path("model.npz").exists(), Path("log").read_text()
