import os
import shutil
from pathlib import Path

import pytest
from helpers import CLASSES, Notes, write_classes
from hypothesis import given
from hypothesis import strategies as st

import imagerec
from imagerec import ImagerecError
from imagerec.data.sources.walk import SORTING_RECORD
from imagerec.models.heads.single_label import SingleLabel
from imagerec.outputs.sorting import Sorter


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
    assert sorted(os.listdir("doubted")) == [SORTING_RECORD, "unsure"]
    with pytest.raises(ImagerecError, match="inside the data folder"):
        imagerec.predict("new", sort_into="new/sorted")


def test_class_names_cannot_leave_the_sorted_folder(project):
    model = imagerec.load("model.npz")
    model.classifier.head = SingleLabel(["../out", "unsure", ".."])
    list(imagerec.predict("data/test", model, sort_into="sorted", min_confidence=0))
    assert sorted(os.listdir("sorted")) == [SORTING_RECORD, "_._out", "__", "unsure-2"]
    assert len(list(Path("sorted").glob("*/*"))) == 8 * len(CLASSES)


def sort(labels, link=False, root="sorted"):
    """Sort files, which are made on first use, and list the folder's visible files."""
    sorter = Sorter(root, CLASSES, link)
    for path, names in labels.items():
        if not os.path.exists(path):
            Path(path).parent.mkdir(exist_ok=True)
            Path(path).write_text(path)
        sorter.place(path, names.split())
    return sorted(one.relative_to(root).as_posix() for one in Path(root).glob("[!.]*/[!.]*"))


@pytest.mark.parametrize("link", [False, True])
def test_a_rerun_leaves_each_image_in_its_new_folders_as_a_copy(link):
    sort({"new/a.png": "cat", "new/b.png": "", "new/c.png": "cat dog"}, link)
    os.rename("new", "moved")
    files = sort({"moved/a.png": "cat", "moved/b.png": "dog", "moved/c.png": "dog fox"})
    assert files == ["cat/a.png", "dog/b.png", "dog/c.png", "fox/c.png"]
    for path in (Path("sorted", file) for file in files):
        assert not path.is_symlink()
        assert path.read_text() == f"new/{path.name}"


def test_what_the_user_moved_or_edited_stays_and_what_was_deleted_returns():
    names = [f"new/{name}.png" for name in "abcd"]
    sort(dict.fromkeys(names, "cat"))
    os.renames("sorted/cat/a.png", "sorted/fox/a.png")
    os.renames("sorted/cat/b.png", "sorted/birds/renamed.png")
    Path("sorted/cat/c.png").write_text("cropped")
    os.remove("sorted/cat/d.png")
    for label in ("dog", "fox", "dog"):
        expected = ["birds/renamed.png", "cat/c.png", "fox/a.png", f"{label}/d.png"]
        assert sort(dict.fromkeys(names, label)) == sorted(expected)
    assert Path("sorted/cat/c.png").read_text() == "cropped"


def test_a_folder_without_a_record_gets_no_second_copies():
    sort({"new/a.png": "cat", "new/b.png": ""}, link=True)
    os.remove(f"sorted/{SORTING_RECORD}")
    assert sort({"new/a.png": "dog", "new/b.png": "dog"}) == ["cat/a.png", "unsure/b.png"]
    assert not Path("sorted/cat/a.png").is_symlink()


@pytest.mark.parametrize(
    ("link", "files"), [(False, ["cat/a.png", "dog/a.png"]), (True, ["dog/a.png"])]
)
def test_a_new_picture_under_an_old_name_removes_no_copy(link, files):
    sort({"new/a.png": "cat"}, link=True)
    sort({"new/a.png": "cat"}, link)
    Path("new/a.png").write_text("the next day's picture")
    assert sort({"new/a.png": "dog"}, link) == files


def test_unsure_can_be_sorted_again_even_as_links():
    sort({"new/a.png": ""})
    shutil.rmtree("new")
    assert sort({"sorted/unsure/a.png": "cat"}, link=True) == ["cat/a.png"]
    assert Path("sorted/cat/a.png").read_text() == "new/a.png"


def test_the_sorted_folder_may_hold_the_inputs():
    assert sort({"new/a.png": "cat"}, root=".") == ["cat/a.png", "new/a.png"]
    os.remove("cat/a.png")
    assert sort({"new/a.png": "dog"}, root=".") == ["dog/a.png", "new/a.png"]


def test_a_rerun_completes_an_interrupted_run(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    sort({"new/a.png": "cat"})
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", interrupt)
        sort({"new/a.png": "dog"})
    with open(f"sorted/{SORTING_RECORD}", "a") as record:
        record.write('\n["fox/a.p')
    assert sort({"new/a.png": "dog"}) == ["dog/a.png"]
    assert Path("sorted/dog/a.png").read_text() == "new/a.png"


def test_training_on_the_result_leaves_out_unsure(project):
    sorter = Sorter("sorted", CLASSES, link=False)
    for number, path in enumerate(sorted(Path("data/train").glob("*/*"))):
        sorter.place(path, [path.parent.name] if number % 3 else [])
    assert sorter.totals == {"unsure": 30, "cat": 20, "dog": 20, "fox": 20}
    assert imagerec.train("sorted", epochs=1).classes == list(CLASSES)


@given(st.sets(st.text() | st.sampled_from(["NUL", "Unsure", "a ", "é" * 200, "a/b", "a_b"])))
def test_each_label_gets_a_valid_folder_of_its_own(labels):
    names = Sorter("sorted", labels, link=False).folders.values()
    assert len({name.casefold() for name in names} - {"unsure", "nul", ""}) == len(labels)
    for name in names:
        assert len(name.encode()) < 256
        assert not ("/" in name or "\0" in name or name[0] == "." or name[-1] in ". ")


def test_a_sorted_folder_beside_the_classes_is_not_one_of_them(project):
    list(imagerec.predict("data/test", sort_into="data/train/sorted"))
    assert imagerec.train("data", epochs=1).classes == list(CLASSES)


def test_an_unmarked_unsure_is_a_class_with_a_note(project):
    write_classes("data/train", 5, ["unsure"], seed=2)
    assert "unsure" in imagerec.train("data", epochs=1, monitor=(notes := Notes())).classes
    assert "--exclude unsure" in notes.text


def test_guesses_do_not_join_the_training_images(project, run):
    before = sorted(Path("data").rglob("*"))
    refused = run("predict", "data/test", "--sort-into", "data/train", status=1)
    assert "never writes in a class folder" in refused.stderr
    assert sorted(Path("data").rglob("*")) == before
