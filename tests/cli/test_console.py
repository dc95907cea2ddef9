import errno
import os
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import COMMAND, in_subprocess

from imagerec.cli.console import Console, emit


def test_sorting_outlives_its_reader_and_ends_with_totals(project):
    read, write = os.pipe()
    os.close(read)
    arguments = ["predict", "data/test/cat", "-", "--sort-into", "sorted", "--min-confidence", "0"]
    listed = "\n".join(map(str, Path("data/test").glob("*/*")))
    done = subprocess.run(
        [*COMMAND, *arguments], input=listed, stdout=write, stderr=subprocess.PIPE, text=True
    )
    os.close(write)
    assert done.returncode == 0
    assert done.stderr.startswith("Sorted 24 images into sorted: cat 8, ")
    assert len(list(Path("sorted").glob("*/*.png"))) == 24


@pytest.mark.skipif(os.name != "posix", reason="Needs preexec_fn.")
@pytest.mark.parametrize("closed", [0, 1, 2])
def test_a_closed_stream_is_like_an_empty_one(project, closed):
    done = in_subprocess(
        "predict", "data/test", "-", input=b"", preexec_fn=lambda: os.close(closed)
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert len(done.stdout.splitlines()) == (0 if closed == 1 else 24)


@pytest.mark.parametrize(("seconds", "lines"), [(0.1, ""), (0.3, "Epoch 3, loss 1.000\n")])
def test_slow_loading_earns_a_quick_run_no_epoch_line(monkeypatch, capsys, seconds, lines):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr("imagerec.cli.console.time", clock)
    console = Console()
    console.progress("Downloading", 1, 1)
    clock.now += 60
    for epoch in (1, 2, 3, 4):
        clock.now += seconds
        console.epoch({"epoch": epoch, "loss": 1})
        console.progress("Training", epoch / 4, 1)
    assert capsys.readouterr().err == lines


def test_windows_closed_pipe_counts_as_one(monkeypatch):
    def write(text):
        raise OSError(errno.EINVAL, "Invalid argument")

    with open("pipe", "w") as stream:
        monkeypatch.setattr(stream, "write", write)
        assert emit("answer", stream) is False


@pytest.mark.parametrize("command", ["train", "inspect", "predict", "export model.onnx"])
def test_a_line_break_in_a_name_forges_no_line(project, run, command):
    status = 2 if command.startswith("export") else 1
    errors = run(*command.split(), "a\nForged", status=status).stderr
    assert "a\\nForged" in errors
    assert "\nForged" not in errors
