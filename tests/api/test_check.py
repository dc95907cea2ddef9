import json
import shutil
from pathlib import Path

import numpy as np
from helpers import photo, save, write_classes

import imagerec
from imagerec.training import audit


def test_every_kind_of_fault_is_found_and_nothing_changes(project, run):
    Path("data/train/dog/0-000.png").rename("data/train/cat/wrong.png")
    shutil.copy("data/train/fox/0-000.png", "data/test/fox/leak.png")
    save("data/train/cat/blank.png", np.full((12, 12), 7, np.uint8))
    save("data/train/fox/wide.png", photo())
    Path("data/test/cat/empty.jpg").touch()
    before = {path: path.stat().st_mtime_ns for path in Path("data").rglob("*")}

    audit = json.loads(run("check", "data", "--json").stdout)
    assert audit["counts"]["train"] == {"cat": 32, "dog": 29, "fox": 31}
    assert audit["unreadable"] == {"test/cat/empty.jpg": "the file is empty"}
    assert audit["odd_sizes"] == {"train/fox/wide.png": [40, 24]}
    assert audit["blank"] == ["train/cat/blank.png"]
    assert [one["paths"] for one in audit["leaks"]] == [
        ["test/fox/leak.png", "train/fox/0-000.png"]
    ]
    first = audit["suspects"][0]
    assert (first["path"], first["predicted"]) == ("train/cat/wrong.png", "dog")
    assert "train/cat/wrong.png: cat, but looks like dog" in run("check", "data").stdout
    assert before == {path: path.stat().st_mtime_ns for path in Path("data").rglob("*")}


def test_clean_data_has_no_findings(project):
    audit = imagerec.check("data")
    assert not (audit.duplicates or audit.suspects or audit.blank or audit.odd_sizes)


def test_too_few_images_to_judge_labels():
    write_classes("data", 1)
    assert imagerec.check("data").cv_accuracy is None


def test_a_flat_folder_is_audited_without_labels(project, run):
    shutil.copy("data/test/cat/1-000.png", "data/test/cat/again.png")
    audit = imagerec.check("data/test/cat", report="audit.html")
    assert (audit.counts, audit.cv_accuracy) == ({"train": {"(no label)": 9}}, None)
    assert [one.paths for one in audit.duplicates] == [["1-000.png", "again.png"]]
    assert "9 readable images" in run("check", "data/test/cat").stdout


def test_the_default_judge_of_a_small_set_trains_briefly(monkeypatch):
    epochs, cross_validate = [], audit.cross_validate
    monkeypatch.setattr(
        audit,
        "cross_validate",
        lambda plan, *rest: epochs.append(plan.settings.epochs) or cross_validate(plan, *rest),
    )
    write_classes("data", 10)
    assert imagerec.check("data").cv_accuracy == 1
    imagerec.check("data", epochs=audit.MOST_EPOCHS + 1)
    assert epochs == [audit.MOST_EPOCHS, audit.MOST_EPOCHS + 1]
