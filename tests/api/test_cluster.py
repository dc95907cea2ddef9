import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import CLASSES, picture, save, write_classes
from numpy.testing import assert_allclose

import imagerec
from imagerec.data.images.decode import decode
from imagerec.training import choice

NAMES = ["cluster-01", "cluster-02", "cluster-03"]


def write_flat(folder="photos", count=12, seed=0, **looks):
    random = np.random.default_rng(seed)
    for kind, name in enumerate(CLASSES):
        for n in range(count):
            save(f"{folder}/{name}-{n}.png", picture(kind, random, **looks))


def contents(folder):
    files = Path(folder).rglob("*")
    return {one.as_posix(): one.read_bytes() for one in files if one.is_file()}


def kinds_in(folder):
    return {one.name[:3] for one in Path(folder).iterdir()}


@pytest.mark.parametrize("link", [False, True])
def test_from_a_flat_folder_to_a_model(run, link):
    write_flat()
    before = contents("photos")
    said = run("cluster", "photos", "--into", "groups", "--clusters", 3, *["--link"] * link)
    assert "imagerec train groups" in said.stderr and not said.stdout
    assert contents("photos") == before
    assert [one.is_symlink() for one in Path("groups").glob("*/*")] == [link] * 36
    for name in NAMES:
        (kind,) = kinds_in(f"groups/{name}")
        os.rename(f"groups/{name}", f"groups/{kind}")
    imagerec.train("groups", epochs=15)
    write_classes("test", 5, seed=1)
    assert imagerec.evaluate("test").accuracy == 1


def test_a_rerun_changes_nothing_and_another_number_leaves_each_image_once():
    write_flat()
    first, files = imagerec.cluster("photos", "groups"), contents("groups")
    assert len(first.clusters) == 9
    assert imagerec.cluster("photos", "groups", threads=1) == first
    assert contents("groups") == files
    imagerec.cluster("photos", "groups", clusters=3)
    assert sorted(one.name for one in Path("groups").glob("*/")) == NAMES
    assert len(list(Path("groups").glob("*/*"))) == 36


def test_a_rerun_leaves_named_images_alone_and_off_the_page(run):
    write_flat()
    imagerec.cluster("photos", "groups", clusters=3)
    os.rename("groups/cluster-01", "groups/first")
    os.renames("groups/cluster-02", "groups/second/cluster-02")
    named = contents("groups/first") | contents("groups/second")
    assert "Left 24 images" in run("cluster", "photos", "--into", "groups", "--clusters", 3).stderr
    assert contents("groups/first") | contents("groups/second") == named
    assert len(list(Path("groups").rglob("*.png"))) == 36
    assert "12 images in 1 cluster" in Path("groups/clusters.html").read_text("utf-8")


def test_other_images_do_not_join_an_earlier_runs_clusters():
    write_flat("may")
    write_flat("june", seed=1)
    imagerec.cluster("may", "groups", clusters=3)
    for _ in range(2):
        later = imagerec.cluster("june", "groups", clusters=3)
        assert list(later.clusters) == ["cluster-04", "cluster-05", "cluster-06"]
    assert [len(os.listdir(one)) for one in Path("groups").glob("*/")] == [12] * 6


def test_json_and_text_list_each_image_and_write_nothing(run):
    write_flat()
    Path("photos/broken.png").write_text("no image")
    result = run("cluster", "photos", "--clusters", 3, "--json", status=1)
    *rows, broken = map(json.loads, result.stdout.splitlines())
    assert len({(Path(row["path"]).name[:3], row["cluster"]) for row in rows}) == 3
    assert broken["cluster"] is None and broken["error"] and "broken.png" in result.stderr
    lines = run("cluster", "photos", "--clusters", 3, status=1).stdout.splitlines()
    assert lines == [f"{row['path']}\t{row['cluster']}" for row in rows]
    assert {*os.listdir()} <= {"photos", "user-cache"}


def test_the_page_shows_both_ends_and_keeps_names_as_text():
    write_flat("a&b")
    os.rename("a&b/cat-0.png", "a&b/cat&'.png")
    found = imagerec.cluster("a&b", clusters=1, report="all.html")
    page, (paths,) = Path("all.html").read_text("utf-8"), found.clusters.values()
    assert page.count("<img") == 8 and "Clusters of a&amp;b" in page
    assert all(Path(one).stem.replace("&'", "&amp;&#39;") in page for one in (paths[0], paths[-1]))
    imagerec.cluster("a&b", clusters=1, report="all.html", images=False)
    assert "<img" not in Path("all.html").read_text("utf-8")


def test_only_the_training_split_is_clustered():
    write_flat("data/train", 4)
    write_flat("data/test", 4, seed=1)
    (paths,) = imagerec.cluster("data", clusters=1).clusters.values()
    assert {Path(one).parent.name for one in paths} == {"train"}


@pytest.mark.parametrize("count", [1, 2, 9])
def test_identical_images_make_one_cluster(count):
    for n in range(count):
        save(f"photos/{n}.png", np.zeros((5, 5), "u1"))
    assert list(map(len, imagerec.cluster("photos", clusters=count).clusters.values())) == [count]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("photos --into photos/groups", 1, "inside the data folder"),
        ("photos --into photos", 1, "inside the data folder"),
        ("photos --into .", 1, "would take for a class"),
        ("photos --into mine/clusters.html", 1, "is not a folder"),
        ("photos --into mine", 1, "--overwrite"),
        ("photos --link", 2, "goes with --into"),
        ("photos --no-images", 2, "goes with --into"),
        ("photos --clusters 37", 2, "more than the 36 images"),
        ("photos --clusters 0", 2, "--clusters must be"),
        ("photos --model cnn", 2, "pixels"),
        ("absent", 1, "absent"),
        ("mine", 1, "no images"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(run, arguments, status, message):
    write_flat()
    os.mkdir("mine")
    Path("mine/clusters.html").write_text("my notes")
    before = contents(".")
    assert message in run("cluster", *arguments.split(), status=status).stderr
    assert contents(".") == before


def test_photos_are_clustered_by_a_backbone(backbone):
    write_flat(side=choice.PHOTO_SIDE)
    found = imagerec.cluster("photos", clusters=3, **backbone("dinov2-small") | {"model": "auto"})
    assert found.model == "dinov2-small"
    assert sum(map(len, found.clusters.values())) == 36
    assert imagerec.cluster("photos", model="pixels").model == "pixels"


def test_embed_gives_a_bare_backbones_features_in_the_order_asked(backbone):
    paths, settings = write_classes("data", 6)[::-1], backbone("resnet18")
    shutil.copy(paths[0], "copy.png")
    asked = [*paths, "absent.png", "copy.png", paths[1]]
    found = imagerec.embed(asked, **settings)
    assert found.paths == [str(one) for one in asked if one != "absent.png"]
    assert list(found.unreadable) == ["absent.png"]
    imagerec.train("data", **settings)
    model = imagerec.load("model.npz")
    pixels = np.array([model.preprocessing(decode(one, 56)) for one in found.paths])
    assert_allclose(found.features, model.classifier.stem(pixels.round()), atol=0.05)


def test_embed_takes_images_in_memory_and_refuses_two_models(run, random):
    images = np.array([picture(n % 3, random) for n in range(9)])
    found = imagerec.embed(images, model="pixels")
    assert found.paths[-1] == "<image 8>"
    distances = np.linalg.norm(found.features[3:] - found.features[0], axis=1)
    assert {*distances.argsort()[:2]} == {0, 3}
    both = run("embed", ".", "--model", "auto", "--checkpoint", "model.npz", status=2)
    assert "only one of" in both.stderr
    assert "go with --model" in run("embed", ".", "--size", 32, status=2).stderr
