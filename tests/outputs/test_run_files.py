import os
from pathlib import Path

import pytest
from helpers import in_subprocess, weights

import imagerec
from imagerec import ImagerecError
from imagerec.outputs.run_files import RunFiles


@pytest.mark.skipif(os.name != "posix", reason="Needs a limit on file sizes.")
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
    with RunFiles(Path("model.npz")).claimed():
        assert b"Another run is training" in in_subprocess("train", "data").stderr
    Path("folder").mkdir()
    for out in ("folder", "model.npz/inside.npz"):
        with pytest.raises(ImagerecError, match="Choose another --out"):
            imagerec.train("data", out, epochs=10**9)


def test_a_missed_gate_keeps_both_models(project, run):
    before, useless = weights(), ["--epochs", 1, "--lr", "1e-9", "--optimizer", "muon"]
    run("train", "data", *useless, "--min-accuracy", 0.9, status=3)
    assert (weights() == before).all()
    assert (weights("model.rejected.npz") != before).any()
    run("train", "data", "--seed", 1, "--min-accuracy", 0.9)
    assert (weights("model.prev.npz") == before).all()


@pytest.mark.skipif(os.name != "posix", reason="Needs permission bits.")
def test_a_private_model_stays_private(project):
    os.chmod("model.npz", 0o600)
    imagerec.train("data", epochs=1)
    assert {path.stat().st_mode & 0o777 for path in Path().glob("model*")} == {0o600}


def test_a_spent_time_budget_or_a_foreign_out_replaces_nothing(project):
    Path("notes.txt").write_text("mine")
    with pytest.raises(ImagerecError, match="no classifier that imagerec wrote"):
        imagerec.train("data", "notes.txt")
    with pytest.raises(ImagerecError, match="leaves nothing of --time"):
        imagerec.train("data", time=1e-3)
    assert not Path("model.prev.npz").exists()


def test_a_run_loses_none_of_its_inputs(project, run):
    good = weights()
    run("train", "data", "--epochs", 1, "--seed", 1)
    bad = weights()
    run("train", "data", "--epochs", 1, "--init", "model.prev.npz")
    assert (weights("model.prev.npz") == good).all()
    assert (weights("model.prev.1.npz") == bad).all()
    os.rename("model.prev.1.npz", "model.rejected.npz")
    files = RunFiles("model.npz", inputs=["./model.rejected.npz", None])
    assert files.reject(imagerec.load("model.npz")).name == "model.rejected.1.npz"
    last = weights()
    run("train", "data", "--epochs", 1, "--init", "model.npz")
    assert (weights("model.prev.npz") == last).all()


@pytest.mark.parametrize("role", ["prev", "rejected", "resume"])
def test_a_sibling_that_is_the_users_stops_the_run(project, role):
    Path(f"model.{role}.npz").write_text("mine")
    with pytest.raises(ImagerecError, match=rf"model\.{role}\.npz exists"):
        imagerec.train("data", epochs=10**9)


@pytest.mark.parametrize("lost", [slice(100, None), slice(5000, None), slice(0, 600)])
def test_a_damaged_model_is_replaced_and_the_backup_stays(project, lost):
    good = Path("model.npz").read_bytes()
    Path("model.prev.npz").write_bytes(good)
    del (damaged := bytearray(good))[lost]
    Path("model.npz").write_bytes(damaged)
    imagerec.train("data", epochs=1)
    assert imagerec.load("model.npz").settings["epochs"] == 1
    assert Path("model.prev.npz").read_bytes() == good


@pytest.mark.parametrize("held", ["model.npz", "model.prev.npz"])
def test_a_failed_rename_keeps_the_finished_model(project, monkeypatch, held):
    def replace(source, target, replace=os.replace):
        if Path(target).name == held:
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace)
    before = weights()
    with pytest.raises(ImagerecError, match=r"kept in model\.new\.1\.npz"):
        imagerec.train("data", epochs=1)
    assert (weights() == before).all()
    assert imagerec.load("model.new.1.npz").settings["epochs"] == 1
    assert not list(Path().glob(".model*"))
