import io
import json
import os
import pickle
import signal
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import COMMAND, Notes, in_subprocess, weights, write_classes

import imagerec
from imagerec import ImagerecError
from imagerec.outputs.run_files import Destination

SETTINGS = {"epochs": 6, "shift": 0.1, "patience": 5}


class Interrupter(imagerec.Monitor):
    def __init__(self, at):
        self.at = at

    def progress(self, task, done, total):
        if task == "Training" and done >= self.at:
            self.at = 2
            signal.raise_signal(signal.SIGINT)


def interrupt(at=0.4, **settings):
    with pytest.raises(KeyboardInterrupt):
        imagerec.train("data", monitor=Interrupter(at), **settings)


def rewrite(change, path="model.npz"):
    with np.load(path) as file:
        arrays = dict(file)
    metadata = json.loads(arrays.pop("metadata").item())
    change(metadata, arrays)
    np.savez("changed.npz", metadata=json.dumps(metadata), **arrays)
    return "changed.npz"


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
        for part in (metadata["given"], metadata["identity"]["settings"]):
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


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_run(project, number):
    command = [*COMMAND, "train", "data", "--epochs", "99999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("Epoch")
        process.send_signal(number)
        assert "--resume" in process.stderr.read()
    assert process.returncode == 130
    assert Path("model.resume.npz").exists()


def test_a_full_disk_leaves_the_old_model(project):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))

    before = Path("model.npz").read_bytes()
    done = in_subprocess("train", "data", "--epochs", "1", preexec_fn=limit, text=True)
    assert done.returncode == 1
    assert "without the cache" in done.stderr
    assert "Cannot write model.npz" in done.stderr
    assert Path("model.npz").read_bytes() == before
    assert [path.name for path in Path().glob("*model*")] == ["model.npz"]


def test_an_out_that_is_busy_or_unwritable_fails_first(project):
    with Destination(Path("model.npz")).claimed():
        assert b"Another run is training" in in_subprocess("train", "data").stderr
    Path("folder").mkdir()
    for out in ("folder", "model.npz/inside.npz"):
        with pytest.raises(ImagerecError, match="Choose another --out"):
            imagerec.train("data", out, epochs=10**9)


def test_a_missed_gate_keeps_both_models(project, run):
    before, useless = weights(), ["--epochs", 1, "--lr", "1e-9", "--optimizer", "muon"]
    run("train", "data", *useless, "--min-accuracy", 0.99, status=3)
    assert (weights() == before).all()
    assert (weights("model.rejected.npz") != before).any()
    run("train", "data", "--seed", 1, "--min-accuracy", 0.99)
    assert (weights("model.prev.npz") == before).all()


def test_a_private_model_stays_private(project):
    os.chmod("model.npz", 0o600)
    imagerec.train("data", epochs=1)
    assert {path.stat().st_mode & 0o777 for path in Path().glob("model*")} == {0o600}


def test_the_checkpoint_is_plain_and_holds_no_paths(project, trained):
    with np.load("model.npz", allow_pickle=False) as file:
        text, names = file["metadata"].item(), set(file)
    assert json.loads(text)["classes"] == ["cat", "dog", "fox"]
    assert trained.name not in text
    assert {"network.1.weight", "train_hashes", "val_hashes"} < names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda meta, _: meta.update(version=2), "Upgrade imagerec"),
        (lambda meta, _: meta.update(format="other"), "not an imagerec checkpoint"),
        (lambda meta, _: meta.pop("classes"), "'classes' is missing"),
        (lambda meta, _: meta["classes"].pop(), "a probability for each class"),
        (lambda meta, _: meta["network"][1].update(units=10**7), "1.weight has shape"),
        (lambda meta, _: meta["preprocessing"].update(width=10**9), "not valid"),
        (lambda _, arrays: arrays.pop("network.1.bias"), "1.bias is missing"),
        (lambda _, arrays: arrays["network.1.bias"].fill(np.nan), "not finite"),
        (lambda _, arrays: arrays.update(train_hashes=np.array([{}])), "not the plain array"),
    ],
)
def test_changed_checkpoints_are_refused(project, change, message):
    with pytest.raises(ImagerecError, match=message):
        imagerec.load(rewrite(change))


def test_damaged_and_foreign_files_are_refused(project):
    data = Path("model.npz").read_bytes()
    np.savez(foreign := io.BytesIO(), weights=np.ones(3))
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    with (
        zipfile.ZipFile(boast := io.BytesIO(), "w") as zipped,
        zipped.open("metadata.npy", "w") as f,
    ):
        np.lib.format.write_array_header_1_0(f, claim)
    flipped = data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]
    for content, message in [
        *((content, "damaged") for content in (b"", data[:9999], flipped, boast.getvalue())),
        *((content, "not an imagerec") for content in (foreign.getvalue(), pickle.dumps({}))),
    ]:
        Path("bad.npz").write_bytes(content)
        with pytest.raises(ImagerecError, match=message):
            imagerec.load("bad.npz")


def test_resuming_keeps_gates_and_never_falls_back_to_default_settings(project):
    with pytest.raises(ImagerecError, match="leave out --resume"):
        imagerec.train("data", resume=True)
    interrupt(**SETTINGS, min_accuracy=0.9)
    with pytest.raises(ImagerecError, match="started with --min-accuracy"):
        imagerec.train("data", resume=True)


def test_a_spent_time_budget_or_a_foreign_out_replaces_nothing(project):
    Path("notes.txt").write_text("mine")
    with pytest.raises(ImagerecError, match="no checkpoint"):
        imagerec.train("data", "notes.txt")
    with pytest.raises(ImagerecError, match="leaves nothing of --time"):
        imagerec.train("data", time=1e-3)
    assert not Path("model.prev.npz").exists()
