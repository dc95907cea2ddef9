import os
from pathlib import Path

import pytest
from helpers import CLASSES, write_classes

import imagerec
from imagerec import ImagerecError


@pytest.mark.parametrize("link", [False, True])
def test_sorting_never_moves_or_overwrites(project, link):
    for folder in "ab":
        write_classes(f"new/{folder}", 1, seed=ord(folder))[0].rename(f"new/{folder}/same.png")
    Path("sorted/cat").mkdir(parents=True)
    Path("sorted/cat/same.png").write_text("mine")
    before = sorted(Path("new").rglob("*"))
    for _ in range(2):
        list(imagerec.predict("new", sort_into="sorted", link=link, min_confidence=0))
    assert sorted(os.listdir("sorted/cat")) == ["same-2.png", "same-3.png", "same.png"]
    assert Path("sorted/cat/same.png").read_text() == "mine"
    assert Path("sorted/cat/same-3.png").read_bytes() == Path("new/b/same.png").read_bytes()
    assert Path("sorted/cat/same-3.png").is_symlink() == link
    assert sorted(Path("new").rglob("*")) == before
    list(imagerec.predict("new", sort_into="doubted", min_confidence=1))
    assert os.listdir("doubted") == ["unsure"]
    with pytest.raises(ImagerecError, match="inside the data folder"):
        imagerec.predict("new", sort_into="new/sorted")


def test_class_names_cannot_leave_the_sorted_folder(project):
    model = imagerec.load("model.npz")
    model.classifier.classes = ["../out", "unsure", ".."]
    list(imagerec.predict("data/test", model, sort_into="sorted", min_confidence=0))
    assert sorted(os.listdir("sorted")) == ["_.", "_._out", "unsure-2"]
    assert len(list(Path("sorted").glob("*/*"))) == 8 * len(CLASSES)
