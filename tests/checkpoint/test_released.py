"""Checkpoints that a release wrote open in this one, and give the answers that they gave then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import answers, write_images

import imagerec

FOLDER = Path(__file__).with_name("format-1")
EXPECTED = json.loads((FOLDER / "answers.json").read_text())
FINISHED = [name for name in EXPECTED if name != "unfinished"]


@pytest.fixture(autouse=True)
def _quick_partition_function(monkeypatch):
    monkeypatch.setattr("imagerec.nn.generative.rbm.AIS_TEMPERATURES", 10)


def assert_same_answers(checkpoint, name, tolerance, keys=None):
    found = answers(checkpoint, write_images("new", 1, first=50))
    assert found.keys() == EXPECTED[name].keys()
    for key in keys or found:
        assert_allclose(found[key], EXPECTED[name][key], tolerance, tolerance, err_msg=key)


@pytest.mark.parametrize("name", FINISHED)
def test_the_answers_are_the_same(name):
    assert_same_answers(FOLDER / f"{name}.npz", name, 1e-4)


@pytest.mark.parametrize("name", FINISHED)
def test_the_record_is_whole_and_training_can_start_from_it(name):
    with np.load(path := FOLDER / f"{name}.npz") as file:
        stored, seen = json.loads(file["metadata"].item()), file["train_hashes"]
    checkpoint = imagerec.load(path)
    assert (checkpoint.history, checkpoint.scores) == (stored["history"], stored["scores"])
    assert imagerec.inspect(path).settings["lr"] == stored["settings"]["lr"]
    write_images("data")
    evaluate = imagerec.evaluate if "classes" in stored else imagerec.evaluate_generator
    assert evaluate("data", path).excluded == len(seen)
    assert imagerec.train("data", init=path, epochs=1).validation.images >= 11
    assert np.isin(seen, imagerec.load("model.npz").train_hashes).all()


def test_an_unfinished_run_ends_as_it_would_have():
    write_images("data")
    shutil.copy(FOLDER / "unfinished.resume.npz", "model.resume.npz")
    finished = imagerec.train("data", resume=True).checkpoint
    assert_same_answers(finished, "unfinished", 2e-3, ["features"])  # Calibration comes after.
