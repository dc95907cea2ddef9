import os

import numpy as np
import pytest
from scenes import fixed_camera, inputs, panned, scene

from imagerec.data.sources.listing import Listing
from imagerec.data.splits.groups import group_keys
from imagerec.data.splits.likely import likely_rule, subfolder_rule
from imagerec.data.splits.thumbnails import thumbnails

UUID = "0b9f6c1e-3a52-4c1d-9e77-5d2f8a41c6b3"


def listed(files, folder="data", **columns):
    labels = [file.partition("/")[0] for file in files]
    paths = [os.path.join(folder, *file.split("/")) for file in files]
    homes = [os.path.join(folder, label) for label in labels]
    columns = {name: list(map(str, values)) for name, values in columns.items()}
    return Listing(folder, "train", paths, labels, homes, columns)


@pytest.mark.parametrize(
    "names",
    [
        ["{}_jpg.rf.3f9a0c.jpg", "{}_jpg.rf.77b1e2.jpg", "{}_jpg.rf.aa_jpg.rf.bb.jpg"],
        ["{}.jpg", f"a_original_{{}}.jpg_{UUID}.jpg", "{}_aug_12.jpg"],
        ["{}.JPG", "{}_rot90_flipLR.JPG", "{}_270deg.JPG"],
        ["{}.png", "{} - Copy (2).png", "aug_3_{}.png"],
    ],
)
def test_copies_that_the_name_shows_are_grouped_within_their_class(names):
    listing = listed([f"{c}/{name.format(n)}" for c in "ab" for n in range(5) for name in names])
    notes = []
    assert likely_rule(listing, notes.append) == "original"
    keys = group_keys(listing, "original", notes.append).reshape(10, 3)
    assert (keys == keys[:, :1]).all() and len(set(keys[:, 0])) == 10
    assert len(notes) == 1 and "10 groups" in notes[0] and "--group none" in notes[0]


@pytest.mark.parametrize("name", ["{}.jpg", "x ({}).jpg", "cat_aug_{}.jpg", "carrot_{}.jpg"])
def test_ordinary_names_are_not_grouped(name):
    listing = listed([f"{c}/{name.format(n)}" for c in "ab" for n in range(30)])
    assert likely_rule(listing, pytest.fail) is None


def test_a_plain_name_in_another_split_is_not_taken_for_the_original():
    assert not group_keys(listed(["a/1.jpg"]), "original", pytest.fail, required=False).any()


N = np.arange(240)
CHANCE = np.random.default_rng(0).integers(0, 50, 240)


@pytest.mark.parametrize(
    ("columns", "rule"),
    [
        ({"patientid": CHANCE}, "column:patientid"),
        ({"age": CHANCE, "lesionid": N // 2, "patient": N // 6}, "column:patient"),
        ({"werkstück": N // 4}, "column:werkstück"),
        ({"group": N // 4, "patientid": N // 8}, "column:group"),
        ({"age": CHANCE, "width": N // 4, "date": CHANCE, "alter": CHANCE}, None),
        ({"imageid": N, "classid": N // 120, "cameraid": N % 8, "species": N // 10}, None),
    ],
)
def test_a_column_is_a_group_if_it_identifies_a_subject(columns, rule):
    listing = listed([f"{n // 120}/{n}.jpg" for n in N], **columns)
    assert likely_rule(listing, lambda _: None) == rule


def rule_for(files, pixels, folder="data"):
    listing = listed(files, folder)
    return subfolder_rule(listing, listing.paths[::-1], thumbnails(pixels[::-1]), lambda _: None)


def test_subfolders_are_groups_only_if_their_frames_are_near_identical(random):
    clips = inputs([panned(one, n) for _ in range(8) for one in [scene(random)] for n in range(10)])
    files = [f"{n // 40}/clip{n // 10}/{n}.png" for n in range(80)]
    assert rule_for(files, clips) == "subfolder"
    assert rule_for(files, random.permutation(clips)) is None
    assert rule_for([f"{n // 40}/{n}.png" for n in range(80)], clips) is None
    renumbered = [f"{n // 40}/clip{n // 10 % 4}/{n}.png" for n in range(80)]
    assert rule_for(renumbered, clips) == "subfolder"
    assert rule_for(renumbered, clips, os.path.join("data", "train")) is None


def test_cameras_that_see_every_class_are_not_groups(random):
    pixels = np.concatenate([fixed_camera(random, 20) for _ in range(4)])
    assert rule_for([f"{n % 2}/cam{n // 20}/{n}.png" for n in range(80)], pixels) is None
