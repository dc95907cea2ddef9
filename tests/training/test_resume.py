import os
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, Notes, interrupt, rewrite, write_classes

import imagerec
from imagerec import ImagerecError

SETTINGS = {"epochs": 6, "shift": 0.1, "patience": 5}


@pytest.mark.parametrize("more", [{}, {"lr": 1e6}, {"optimizer": "sgd"}])
def test_resuming_ends_with_the_same_file(project, more):
    before = Path("model.npz").read_bytes()
    imagerec.train("data", "whole.npz", **SETTINGS, **more)
    interrupt(0.3, **SETTINGS, **more)
    interrupt(0.7, resume=True)
    assert Path("model.npz").read_bytes() == before
    imagerec.train("data", resume=True, **SETTINGS)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()
    assert Path("model.prev.npz").read_bytes() == before
    assert not Path("model.resume.npz").exists()


def test_resuming_keeps_the_defaults_that_the_run_started_with(project, monkeypatch):
    imagerec.train("data", "whole.npz", **SETTINGS)
    interrupt(**SETTINGS)
    monkeypatch.setattr("imagerec.models.mlp._suits_muon", lambda *_: False)
    imagerec.train("data", resume=True)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()


def test_files_that_lack_a_setting_continue_with_its_declared_default():
    write_classes("data", 20, side=24)
    settings = {"model": "cnn", "width": 8, "components": 0, "epochs": 4}
    imagerec.train("data", "whole.npz", **settings)
    interrupt(**settings)

    def forget(metadata, _):
        for part in (metadata["given"], metadata["settings"]):
            del part["components"]

    os.replace(rewrite(forget, "model.resume.npz"), "model.resume.npz")
    imagerec.train("data", resume=True)
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()
    older = rewrite(lambda metadata, _: metadata["settings"].pop("components"))
    imagerec.train("data", init=older, epochs=1)
    assert imagerec.load("model.npz").settings["components"] == 0


def test_resuming_refuses_changes_by_name(project):
    interrupt(**SETTINGS)
    with pytest.raises(ImagerecError, match="--epochs was 6, not 7"):
        imagerec.train("data", resume=True, epochs=7)
    with pytest.raises(ImagerecError, match="other weights"):
        imagerec.train("data", resume=True, init="model.npz")
    write_classes("data/train", 1, ("cat",), seed=9)
    with pytest.raises(ImagerecError, match=r"cat/9-000\.png new or changed"):
        imagerec.train("data", resume=True)


def test_a_fresh_run_sets_unfinished_state_aside(project):
    interrupt(**SETTINGS)
    state = Path("model.resume.npz").read_bytes()
    imagerec.train("data", epochs=1, monitor=(notes := Notes()))
    assert Path("model.resume.1.npz").read_bytes() == state
    assert "model.resume.1.npz" in notes.text


@pytest.mark.skipif(os.name != "posix", reason="Sends signals to another process.")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run(project, number):
    command = [*COMMAND, "train", "data", "--epochs", "99999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Epoch"))
        process.send_signal(number)
        assert "--resume" in process.stderr.read()
    assert process.returncode == 130
    assert Path("model.resume.npz").exists()


def test_resuming_keeps_gates_and_never_falls_back_to_default_settings(project):
    with pytest.raises(ImagerecError, match="leave out --resume"):
        imagerec.train("data", resume=True)
    interrupt(**SETTINGS, min_accuracy=0.9)
    with pytest.raises(ImagerecError, match="started with --min-accuracy"):
        imagerec.train("data", resume=True)


def test_a_stop_after_the_last_step_keeps_the_weights(project):
    class AtCalibration(imagerec.Monitor):
        def progress(self, task, done, total):
            if task == "Cross-validating":
                raise KeyboardInterrupt

    imagerec.train("data", "whole.npz", **SETTINGS)
    with pytest.raises(KeyboardInterrupt):
        imagerec.train("data", monitor=AtCalibration(), **SETTINGS)
    imagerec.train("data", resume=True, monitor=(notes := Notes()))
    assert "Resuming at 100%" in notes.text
    assert Path("model.npz").read_bytes() == Path("whole.npz").read_bytes()
