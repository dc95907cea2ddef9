import io
import os
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import photo, save, write_classes
from PIL import Image

import imagerec
from imagerec import ImagerecError
from imagerec.outputs import purposes
from imagerec.report.figures import heat_map

IMAGE = "data/test/dog/1-000.png"
COMMANDS = [
    "train data --epochs 1 --out {}.npz",
    "pretrain data --method vae --epochs 1 --out {}.npz",
    "embed data/test --out {}.npz",
    "embed data/test --out {}.csv",
    "evaluate data --mistakes {}.csv",
    "evaluate data --no-images --report {}.html",
    "check data/test --no-images --report {}.html",
    f"explain {IMAGE} --out {{}}.png",
    "inspect --filters {}.png",
    "sample --count 4 --out {}.png",
    "sample --count 4 --out {}.gif",
    "export {}.onnx",
]


@pytest.fixture(scope="module")
def generator(trained, tmp_path_factory):
    out = tmp_path_factory.mktemp("generator") / "pre.npz"
    return imagerec.pretrain(trained / "data/test", out, method="draw", epochs=1, cache=False)[0]


def write_users_file(path):
    if path.suffix in (".png", ".gif"):
        save(path, photo(180, 180))
    elif path.suffix == ".npz":
        np.savez(path, metadata="mine", features=np.ones(3))
    else:
        path.write_text("path,label\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_replaces_only_its_own_file(project, generator, run, command):
    shutil.copy(generator, "pre.npz")
    words = command.format("out").split()
    write_users_file(out := Path(words[-1]))
    before = out.read_bytes()
    assert "--overwrite" in run(*words, status=1).stderr
    assert out.read_bytes() == before
    run(*words, "--overwrite")
    run(*words)
    owners = [
        one
        for one in vars(purposes).values()
        if isinstance(one, purposes.Purpose) and one != purposes.EARLIER_MODEL and one.owns(out)
    ]
    assert len(owners) == 1
    for folder in ("data/test/cat", "data/test/cat/deeper"):
        run(*command.format(f"{folder}/out").split(), "--overwrite", status=1)
    assert len(os.listdir("data/test/cat")) == 8


def test_an_empty_file_is_replaced_and_an_input_is_not(project):
    Path("empty.csv").touch()
    imagerec.evaluate("data", mistakes="empty.csv")
    with pytest.raises(ImagerecError, match="is an input"):
        imagerec.evaluate("data", mistakes="empty.csv", labels="./empty.csv", overwrite=True)
    with pytest.raises(ImagerecError, match="is an input"):
        imagerec.embed("data", out="model.npz", overwrite=True)
    with pytest.raises(ImagerecError, match=r"ends in \.html"):
        imagerec.evaluate("data", report="model.npz")


def test_a_zip_file_that_holds_a_checkpoint_is_no_checkpoint(project):
    with zipfile.ZipFile("labels.xlsx", "w") as archive:
        archive.write("model.npz")
    with pytest.raises(ImagerecError, match="--overwrite"):
        imagerec.train("data", "labels.xlsx")


def test_pages_and_pictures_from_before_the_mark_are_known(project):
    imagerec.evaluate("data", report="page.html", images=False)
    lines = Path("page.html").read_text().splitlines(keepends=True)
    Path("page.html").write_text("".join(one for one in lines if '"generator"' not in one))
    imagerec.draw_filters("sheet.png")
    save("sheet.png", np.asarray(Image.open("sheet.png")))
    drawn = heat_map(photo(), np.ones((4, 4)), "cat", "Matplotlib version3.9.0")
    Path("heat.png").write_bytes(drawn)
    Image.open(io.BytesIO(drawn)).save("edited.png")
    assert purposes.EVALUATION_PAGE.owns(Path("page.html"))
    assert not purposes.AUDIT_PAGE.owns(Path("page.html"))
    assert purposes.FILTERS.owns(Path("sheet.png"))
    assert purposes.HEAT_MAP.owns(Path("heat.png"))
    assert not purposes.HEAT_MAP.owns(Path("edited.png"))


def test_work_beside_the_class_folders_and_never_in_one(project, run, monkeypatch):
    write_classes("other/train", 3, ("red", "green"))
    write_classes("more", 3, ("red", "cat"))
    monkeypatch.chdir("data/train")
    for _ in range(2):
        run("train", ".", "--epochs", 1)
        run("explain", "cat/0-000.png")
    run("train", ".", "--epochs", 1, "--out", "runs/first.npz")
    run("inspect", "--filters", "runs/filters.png", "--data", ".", status=1)
    model = os.path.abspath("model.npz")
    for folder in ("cat", "../../../other/train/red", "../../../more/red"):
        monkeypatch.chdir(folder)
        assert "class folder" in run("explain", "0-000.png", "--checkpoint", model, status=1).stderr
        assert not Path("explanation.png").exists()


def test_an_album_among_albums_is_a_place_to_work(project, run, monkeypatch):
    write_classes("albums", 4, ("holiday", "garden"))
    model, new = ("--checkpoint", os.path.abspath("model.npz")), os.path.abspath("data/test")
    generator = os.path.abspath("pre.npz")
    monkeypatch.chdir("albums/holiday")
    run("explain", "0-000.png", *model)
    run("embed", ".", *model)
    run("predict", new, "--sort-into", "sorted", *model)
    assert {"explanation.png", "features.npz", "sorted"} <= {*os.listdir()}
    monkeypatch.chdir("..")
    write_classes("sets", 4, ("red", "green"))
    refusal = run("predict", new, "--sort-into", "sets/red/sorted", *model, status=1).stderr
    assert f"{Path('sets/red/sorted')} would be in the class folder" in refusal
    monkeypatch.chdir("sets/red")
    assert "class folder" in run("sample", "--checkpoint", generator, status=1).stderr


def test_our_pictures_are_not_taken_for_data(project, run):
    write_classes("photos", 4)
    write_classes(".", 4, ("new",))
    run("explain", IMAGE, "--out", "new/why.png")
    run("inspect", "--filters", "photos/figures/filters.png")
    assert len(list(imagerec.predict("new"))) == len(imagerec.embed("new").paths) == 4
    assert "figures" not in imagerec.train("photos", epochs=1).classes


def test_an_ordinary_folder_may_hold_images_and_have_the_name_of_a_class(project, run):
    write_classes(".", 4, ("new",))
    write_classes(".", 1, ("cat",))
    shutil.copy("model.npz", "cat")
    run("inspect", "--filters", "new/filters.png")
    run("export", "cat/model.onnx")


def test_training_never_reads_test_and_never_writes_in_the_data():
    write_classes("data/train", 4)
    write_classes("data/test", 1)
    Path("data/test/cat/broken.png").write_text("Reading this would stop a strict run.")
    before = sorted(Path("data").rglob("*"))
    assert imagerec.train("data", epochs=1, strict=True).images == 12
    for option in ({"out": "data/train/cat/model.npz"}, {"cache_dir": "data/cache"}):
        with pytest.raises(ImagerecError, match="inside the data folder"):
            imagerec.train("data", **option)
    assert sorted(Path("data").rglob("*")) == before
