import os
from pathlib import Path

import pytest
from helpers import write_classes

import imagerec
from imagerec import ImagerecError


def test_outputs_overwrite_no_input(project):
    Path("labels.csv").write_text("path,label\n")
    for options in (
        {"mistakes": "labels.csv", "labels": "labels.csv"},
        {"report": "data/r.html"},
        {"report": "model.npz"},
    ):
        with pytest.raises(ImagerecError, match=r"is an input|inside the data|ends in \.html"):
            imagerec.evaluate("data", **options)


def test_training_never_reads_test_and_never_writes_in_the_data(monkeypatch):
    write_classes("data/train", 4)
    write_classes("data/test", 1)
    before, scandir, scanned = sorted(Path("data").rglob("*")), os.scandir, []
    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", lambda path: scanned.append(str(path)) or scandir(path))
        imagerec.train("data", epochs=1)
    assert "data/train/cat" in scanned
    assert not [path for path in scanned if path.startswith("data/test")]
    for option in ({"out": "data/model.npz"}, {"cache_dir": "data/cache"}):
        with pytest.raises(ImagerecError, match="inside the data folder"):
            imagerec.train("data", **option)
    assert sorted(Path("data").rglob("*")) == before
