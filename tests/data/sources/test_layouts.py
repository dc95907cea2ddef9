"""Folders as their owners keep them: ordinary ones, splits, masks and doubtful readings."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from layouts import Reading, make, offered, refusal, write

from imagerec.data.sources.layout import Layout
from imagerec.data.sources.listing import Listing
from imagerec.data.sources.opening import Pooled, Unlabelled, open_source
from imagerec.data.sources.summary import describe
from imagerec.data.sources.walk import UNSURE_MARK

BOTH = {"ant": 4, "bee": 4}
ANY_NAME = pytest.mark.skipif(
    sys.platform != "linux", reason="Needs names that other systems forbid, or take for one."
)

ORDINARY = [
    ["{good,bad}/{cam1,cam2}/#.png"],
    ["{0,1,2,3,4,5,6,7,8,9}/#.png"],
    pytest.param(["{+,-,?}/#.png"], marks=ANY_NAME),
    ["{AA,Aa,aa}/#.png"],
    ["{a,A,b,B}/#.png"],
    ["{0.5,1.0,1.1,1.10,01,1e3}/#.png"],
    ["{.22,.45,9mm}/#.png"],
    ["{bus,train}/#.png"],
    ["{bus,train,test}/#.png"],
    ["{control,test}/#.png"],
    ["{control,test}/{day1,day2}/#.png"],
    ["{valid,invalid}/#.png"],
    ["{steam_train,test_tube}/#.png"],
    ["{with_mask,without_mask}/img#.png"],
    ["{label,no label}/#.png"],
    ["{photo,drawing}/#.png"],
    ["{none,NA,null,unknown,other,unsure}/#.png"],
    ["{class_0,class_1}/#.png"],
    ["{rust,scab,rust scab}/#.png"],
    ["good/#.png", "bad/{dent,scratch,crack}/#.png"],
    ["good/{day1,day2,day3,day4}/#.png", "bad/1.png"],
    ["{cat,dog}/images/#.png"],
    ["raw/#.png", "cooked/{fried,boiled}/#.png"],
    ["photo/{indoor,outdoor}/#.png", "drawing/#.png"],
    ["{set1,set2}/{top,side}/#.png"],
    ["{label_0,label_1,label_2}/#.png"],
    ["{cat,dog}/{test1,test2}/#.png"],
    ["vehicle/{train,bus}/#.png", "animal/{cat,dog}/#.png"],
    ["{cat,dog}/#.{png,jpg}", "{cat,dog}/#_copy.png"],
]


@pytest.mark.parametrize("patterns", ORDINARY, ids=" ".join)
def test_an_ordinary_folder_is_its_classes(patterns):
    make(*patterns)
    expected = {one.name: len(list(one.rglob("*.??g"))) for one in Path("data").iterdir()}
    assert Reading().counts == {"train": expected}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("path,label", lambda n: f"{['ant', 'bee'][n % 2]}/{n // 2}.png,{n % 2}"),
        ("path,camera", lambda n: f"{['ant', 'bee'][n % 2]}/{n // 2}.png,{n // 4}"),
        ("path,guess", lambda n: "ant/0.png,bee"),
        ("Notes, on the photos", lambda n: 'Taken in "May'),
    ],
)
def test_class_folders_beside_a_table_stay_classes(header, row):
    make("{ant,bee}/#.png")
    write("data/metadata.csv", header, row, 8)
    assert Reading().train == BOTH


@pytest.mark.parametrize(
    ("patterns", "held"),
    [
        (["{ant,bee}/{train,test}/#.png"], "test"),
        (["{ant,bee}/#.png", "{ant,bee}/Val/#.png"], "validation"),
        (["{ant,bee}/#.png", "test/{ant,bee}/#.png"], "test"),
        (["pictures/{ant,bee}/#.png", "hold-out/{ant,bee}/#.png"], "test"),
        (["{train,dev}/{ant,bee}/#.png"], "validation"),
        (["{train,test,test_2}/{ant,bee}/#.png"], "test"),
        (["zip/{TrainImages,TestImages}/images/{ant,bee}/#.png"], "test"),
    ],
)
def test_held_back_images_are_not_trained_on(patterns, held):
    make(*patterns)
    assert Reading().counts == {"train": BOTH, held: BOTH}
    assert len(Unlabelled("data", print).listing("train").paths) == 8


def test_one_class_with_a_test_folder_keeps_it_back():
    make("{ant,bee}/#.png", "ant/test/#.png")
    assert Reading().counts == {"train": BOTH}
    assert "data/ant/test" in Reading().said


@pytest.mark.parametrize(
    ("patterns", "readings"),
    [
        (["Dataset/{ant,bee}/#.png", "Examples/a.png"], [BOTH, {"Dataset": 8, "Examples": 1}]),
        (
            ["Insekten/{ant,bee}/#.png", "Bilder/{ant,bee}.png"],
            [BOTH, {"Insekten": 8, "Bilder": 2}],
        ),
        (
            ["Dataset/{ant,bee}/#.png", "Examples/{ant,bee}/a.png"],
            [BOTH, {"Dataset": 8, "Examples": 2}],
        ),
        (["{train,prueba}/{ant,bee}/#.png"], [BOTH, {"train": 8, "prueba": 8}]),
        (["{lernen,test}/{ant,bee}/#.png"], [BOTH, {"lernen": 8, "test": 8}]),
        (["{train,val,valid}/{ant,bee}/#.png"], [BOTH, BOTH]),
        (["train/{ant,bee}.#.png", "test1/#.png"], [BOTH]),
        (["all/#_{ant,bee}.png"], [BOTH]),
    ],
)
def test_two_readings_stop_with_a_command_for_each(patterns, readings):
    make(*patterns)
    assert [one.train for one in offered(refusal())] == readings


def test_splits_in_another_language_train_with_the_other_command():
    make("entrenamiento/{ant,bee}/#.png", "prueba/{ant,bee}/0.png")
    assert Reading().train == {"entrenamiento": 8, "prueba": 2}
    [other] = offered(Reading().said)
    assert other.counts == {"train": BOTH, "test": {"ant": 1, "bee": 1}}


@pytest.mark.parametrize(
    ("folders", "table"),
    [
        ("train_images,test_images", "train.csv"),
        ("photos,submit", "notes/train.csv"),
        ("cars_train,cars_test", "labels.tsv"),
    ],
)
def test_flat_folders_beside_a_table_are_not_classes(folders, table):
    labelled, other = folders.split(",")
    make(f"{labelled}/#.png", count=8)
    make(f"{other}/#.png", count=2)
    write(f"data/{table}", "id_code,diagnosis", lambda n: f"{n},{['ant', 'bee'][n % 2]}", 8)
    reading = offered(refusal())[0]
    assert reading.counts == {"train": BOTH}
    assert all(labelled in path for path in reading.listings["train"].paths)


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{ant,bee}/#.jpg", "{ant,bee}/#.png"),
        ("{ant,bee}/scan (#).png", "{ant,bee}/scan (#)_{mask,mask_1}.png"),
        ("{ant,bee}/img_#.png", "{ant,bee}/gt_#.jpg"),
        ("{ant,bee}/images/#.png", "{ant,bee}/outlines/#.png"),
        ("images/{ant,bee}/#.png", "segmentations/{ant,bee}/#.png"),
        ("{ant,bee}/#.png", "masks/#.png"),
    ],
)
def test_a_two_valued_twin_is_a_mask(photos, masks):
    make(photos)
    make(masks, masks=True)
    assert Reading().train == BOTH
    assert "--keep-masks" in Reading().said
    assert sum(Reading(keep_masks=True, train_folder=".").train.values()) > 8


@pytest.mark.parametrize("mask", ["77.png", "77_mask.png", "#_Umriss.png"])
def test_masks_are_found_in_a_large_folder(mask):
    make("{ant,bee}/#.jpg", count=100)
    make(f"ant/{mask}", count=100, masks=True)
    assert Reading().train == {"ant": 100, "bee": 100}


def test_two_valued_pictures_without_photos_are_data():
    make("ant/#.{png,jpg}", "blank/#.png", masks=True)
    make("bee/#.png")
    assert Reading().train == {"ant": 8, "bee": 4, "blank": 4}


def test_listing_the_training_split_opens_no_test_image(monkeypatch):
    make("{train,test}/{ant,bee}/#.{jpg,png}")
    opened = []
    monkeypatch.setattr("imagerec.data.sources.masks._is_mask_of", lambda *two: opened.extend(two))
    open_source("data", None, print).listing("train")
    assert opened
    assert not any("test" in path for path in opened)


@pytest.mark.parametrize("name", ["no_label", "cluster-07", "unsure", ".NET"])
def test_folders_that_are_no_class_are_mentioned(name):
    make("ant/#.png", "bee/cluster-03/#.png", f"{name}/#.png")
    Path("data", name, UNSURE_MARK if name == "unsure" else "notes").touch()
    assert Reading().train == BOTH
    assert f"Leaving out data/{name}:" in Reading().said


def test_a_flat_validation_folder_is_no_class():
    make("train/{ant,bee}/images/#.png", "val/images/#.png")
    assert Reading().counts == {"train": BOTH}
    assert "data/val/images" in Reading().said


@ANY_NAME
def test_spellings_of_a_name_are_one_class_in_every_split():
    make("train/{ant,ant ,a\u200bnt,3,3.0}/#.png", "train/Ant/0.png", "val/{ANT,3.0}/#.png")
    assert Reading().counts == {"train": {"ant": 13, "3": 8}, "validation": {"ant": 4, "3": 4}}
    assert "'Ant' as 'ant'" in Reading().said
    assert Reading(label_case="keep").train == {"ant": 12, "Ant": 1, "3": 8}
    assert Reading(known=["ant ", "3.0"]).train == {"ant ": 13, "3.0": 8}


@ANY_NAME
def test_case_that_has_meaning_is_kept_and_mentioned():
    make("{AA,Aa,aa}/#.png")
    assert "differ only by case" in Reading().said
    assert Reading(label_case="merge").train == {"AA": 12}


def test_a_class_has_one_name_in_every_locale():
    make("{café,猫}/#.png")
    code = (
        "from imagerec.data.sources.opening import open_source\n"
        "print(ascii(sorted({*open_source('data', None, print).listing('train').labels})))"
    )
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    output = subprocess.check_output([sys.executable, "-c", code], env=os.environ | locale)
    assert output.decode().strip() == ascii(["café", "猫"])


def test_archives_are_named():
    Path("data").mkdir()
    Path("data/fly.zip").touch()
    assert refusal() == refusal("data/fly.zip")
    assert refusal() == "data/fly.zip is an archive, which is not read. Unpack it first."
    make("{ant,bee}/#.png")
    assert "data/fly.zip, unpack it" in Reading().said


@pytest.mark.parametrize("name", ["#.dcm", "IM000#"])
def test_dicom_files_are_named_in_one_line(name):
    make("{ant,bee}/" + name)
    for path in Path("data").glob("*/*"):
        path.write_bytes(bytes(128) + b"DICM")
    [line] = refusal().splitlines()
    assert "Convert DICOM" in line


@pytest.mark.parametrize("pattern", ["old[1]", "old*", "data/old[1]/", "./old[1]"])
def test_exclude(pattern):
    make("{ant,bee,old[1]}/#.png", "ant/drafts/#.png")
    reading = Reading(exclude=(pattern, "drafts", "tset"))
    assert reading.train == BOTH
    assert "--exclude tset has matched nothing" in reading.said


def test_named_split_folders_may_lie_inside_the_classes():
    make("{ant,bee}/{lernen,prüfen}/#.png")
    assert Reading(test_folder="prüfen").counts == {"train": BOTH, "test": BOTH}


def test_recorded_options_apply_only_where_they_fit():
    make("{a,b}/{ant,bee}/#.png")
    options = {"train_folder": "a", "test_folder": "b", "label_column": "x"}
    recorded = {"known": BOTH, "recorded": frozenset([*options, "label_pattern"])}
    assert Reading(**options, **recorded).counts == {"train": BOTH, "test": BOTH}
    assert Reading("data/b", label_pattern="(.)", **options, **recorded).counts == {"train": BOTH}
    assert "no such folder in data/b" in refusal("data/b", train_folder="a")


def test_a_picture_in_several_folders_has_their_tags_in_each_split():
    make("{train,test}/{rust,scab}/0.png")
    pooled = Pooled(open_source("data", None, print, (), Layout(multi_label=True)))
    assert pooled.listing("train").tags == [("rust", "scab")] * 2


def test_the_summary_is_short_however_many_classes():
    few = Listing("data", "validation", ["a"] * 3, ["10", "2", "2"])
    many = Listing("data", "train", ["a"] * 1001, [*map(str, range(1000)), "7"])
    tagged = Listing("data", "train", ["a"] * 3)
    tagged.set_tags([("rust", "scab"), ("rust",), ()])
    assert describe([few, many, tagged, None], unread=["test"]) == [
        "validation: 3 images in 2 classes: 2 (2), 10 (1)",
        "train: 1,001 images in 1,000 classes: 7 (2), 0 (1), 1 (1), 2 (1), 3 (1), 4 (1),"
        " 990 others, 996 (1), 997 (1), 998 (1), 999 (1)",
        "train: 3 images with 2 tags: rust (2), scab (1); 1 with no tag",
        "test: held back, and not read",
    ]
