"""Folders as they come, and labels from a spreadsheet."""

import os
import unicodedata
from collections import Counter
from pathlib import Path

import pytest
from helpers import CLASSES, Notes, photo, save, weights, write_classes

import imagerec
from imagerec import ImagerecError
from imagerec.data.sources.opening import open_source


def listed(data="data", split="train", labels=None):
    return open_source(data, labels, lambda _: None).listing(split)


def counts(*arguments, **options):
    return dict(Counter(listed(*arguments, **options).labels))


def test_litter_is_neither_class_nor_error():
    write_classes("data", 2)
    for litter in (".git/a.png", "__MACOSX/cat/a.png", "cat/._a.png", "cat/.cache/a.png"):
        save(f"data/{litter}", photo())
    save("data/cat/raw.CR2", photo(), format="TIFF")
    Path("data/notes").mkdir()
    for name in ("cat/Thumbs.db", "cat/a.png.xmp", "notes/todo.txt", "README", "dog/P1 notes"):
        Path("data", name).write_text("P1 is the first batch")
    Path("data/dog/clip.mp4").write_bytes(b"\0\0\0\x18ftypmp42\0\0\0\0mp42isom")
    if hasattr(os, "mkfifo"):
        os.mkfifo("data/dog/pipe.png")
    assert counts() == dict.fromkeys(CLASSES, 2)


@pytest.mark.skipif(os.name != "posix", reason="Needs POSIX links.")
def test_subfolders_odd_names_and_links():
    write_classes("data", 1)
    save("data/cat/2020, trip/deep/no extension", photo(), format="JPEG")
    save("data/cat/a.unknown", photo(), format="PNG")
    save("elsewhere/a.PNG", photo())
    Path("data/dog/more").symlink_to("../../elsewhere")
    for link, target in {"fox/loop": ".", "fox/up": "..", "fox/cats": "../cat", "x": "x"}.items():
        Path("data", link).symlink_to(target)
    Path("data/all").symlink_to(".")
    assert counts() == {"cat": 3, "dog": 2, "fox": 1}


def test_wrapper_folder_and_capitalised_splits():
    write_classes("data/archive/Train", 2)
    write_classes("data/archive/Valid", 1)
    save("data/__MACOSX/archive/a.png", photo())
    assert (counts()["cat"], counts(split="validation")["cat"]) == (2, 1)


def test_a_class_may_be_called_train():
    write_classes("data", 2, ("bus", "train", "test"))
    assert counts() == {"bus": 2, "test": 2, "train": 2}


def test_a_folder_that_could_be_class_or_split_is_refused():
    write_classes("data/train", 2)
    write_classes("data/extra", 2)
    with pytest.raises(ImagerecError, match="could be the training split"):
        listed()


def test_names_sort_naturally_and_accents_match_in_any_form():
    write_classes("data/train", 4, ("10", "2", unicodedata.normalize("NFD", "café, 猫")))
    write_classes("data/test", 2, ("café, 猫",), seed=1)
    assert imagerec.train("data", epochs=1).classes == ["2", "10", "café, 猫"]
    assert imagerec.evaluate("data").classes["café, 猫"].support == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ([], "holds no images"),
        (["a.png", "b.png"], "no class folders"),
        (["cat/a.png", "cat/b.png"], "only one class, 'cat'"),
        (["test/cat/a.png"], "no training split"),
    ],
)
def test_a_wrong_layout_shows_the_right_one(files, message):
    Path("data").mkdir()
    for file in files:
        save(f"data/{file}", photo())
    with pytest.raises(ImagerecError, match=f"(?s){message}.*data/cats/1.jpg"):
        imagerec.train("data")


@pytest.fixture
def flat():
    for name in ("a.png", "b, c.png", "sub/é.png"):
        save(f"data/{name}", photo())


@pytest.mark.parametrize(
    "text",
    [
        'path,label\na.png,cat\n"b, c.png",dog\nsub/é.png,cat\n',
        "\ufeffPath;Label;\r\nA.PNG;cat;\r\n;;\r\n\r\nb, c.png; dog ;\r\nsub\\é.png;Cat;\r\n",
        "My labels\n\nClass\tFile name\ncat\ta\ndog\tb, c\ncat\te\u0301.png\n",
        'label,path\ncat,data/a.png\ndog,"./b, c.png"\ncat,sub/é.png\ncat,a.png\n',
    ],
)
def test_spreadsheet_spellings(flat, text):
    Path("labels.csv").write_bytes(text.encode())
    listing = listed(labels="labels.csv")
    assert listing.paths == ["data/a.png", "data/b, c.png", "data/sub/é.png"]
    assert listing.labels == ["cat", "dog", "cat"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"path,label\na.png,cat\na.png,dog\n", r"a.png \(lines 2 and 3\)"),
        (b"path,label,split\na.png,cat,dev\n", "Line 2 .* 'dev'"),
        (b"path,label\nb, c.png,cat\n", "more cells than headings on line 2"),
    ],
)
def test_spreadsheet_faults(flat, content, message):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(ImagerecError, match=message):
        listed(labels="labels.csv")


def test_a_spreadsheet_trains_the_same_model_as_folders():
    train, test = write_classes("data/train", 8), write_classes("data/test", 2, seed=1)
    imagerec.train("data", "folders.npz", epochs=2)
    Path("flat").mkdir()
    rows = ["path,label,split", "missing.png,cat,train"]
    for n, path in enumerate(train + test):
        path.rename(f"flat/{n}.png")
        rows.append(f"{n}.png,{path.parent.name},{path.parent.parent.name}")
    save("flat/extra.png", photo())
    Path("labels.csv").write_text("\n".join(rows))
    imagerec.train("flat", labels="labels.csv", epochs=2, monitor=(notes := Notes()))
    assert (weights() == weights("folders.npz")).all()
    assert "missing.png: no such file" in notes.text
    assert "no label in labels.csv: flat/extra.png" in notes.text
    evaluation = imagerec.evaluate("flat", labels="labels.csv")
    assert (evaluation.split, evaluation.images) == ("test", 6)


@pytest.mark.parametrize(
    "names", [("training_set", "test_set"), ("seg_train/seg_train", "TestData")]
)
def test_splits_under_other_usual_names(names):
    write_classes(f"data/{names[0]}", 2)
    write_classes(f"data/{names[1]}", 1)
    assert (counts()["cat"], counts(split="test")["cat"]) == (2, 1)


@pytest.mark.parametrize("splits", [["train"], ["train", "test"]])
def test_a_class_called_train_inside_splits(splits):
    for seed, split in enumerate(splits):
        write_classes(f"data/{split}", 5, ("bus", "train"), seed)
    imagerec.train("data")
    assert imagerec.evaluate("data").balanced_accuracy == 1


def test_an_unlabelled_test_folder_is_passed_over():
    write_classes("data/train", 5)
    write_classes("data/val", 2, seed=1)
    save("data/test/a.png", photo())
    imagerec.train("data", epochs=1)
    assert imagerec.evaluate("data").split == "validation"
    assert imagerec.check("data", epochs=1).images == 21


def test_a_spreadsheet_without_splits_respects_split_folders_and_the_models_spelling():
    paths = write_classes("data/train", 4) + write_classes("data/test", 2, seed=1)
    rows = [f"{path},{path.parent.name}" for path in paths]
    Path("labels.csv").write_text("\n".join(["path,label", *rows]))
    assert imagerec.train("data", labels="labels.csv", epochs=1).images == 12
    Path("labels.csv").write_text("\n".join(["path,label", *rows]).replace(",cat", ",CAT"))
    assert imagerec.evaluate("data", labels="labels.csv").classes["cat"].support == 2
