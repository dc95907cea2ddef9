"""Tables of labels as tools and spreadsheets save them."""

import csv
import json
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from layouts import Reading, make, offered, refusal, write

KINDS = ["ant", "bee"] * 6
BOTH = {"ant": 6, "bee": 6}


@pytest.fixture(autouse=True)
def photos():
    make(*(f"{n:03}.png" for n in range(12)), count=1)


def table(header, row, file="t.csv"):
    """Write a row for each photo: {n} is its number, {c} its class, and {a} and {b} flag that."""

    def text(n):
        return row.format(n=n, c=KINDS[n], a=1 - n % 2, b=n % 2, back=11 - n, third=n % 3)

    write(file, header, text, 12)
    return file


def column(header, cells):
    write("t.csv", header, lambda n: f"{n:03}.png,{cells[n % len(cells)]}", 12)
    return "t.csv"


def labelled(reading):
    listing = reading.listings["train"]
    return dict(zip(listing.paths, listing.labels, strict=True))


RIGHT = {f"data/{n:03}.png": KINDS[n] for n in range(12)}


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("id,breed", "{n:03},{c}"),
        ("Bild;Klasse", "{n:03}.png;{c}"),
        ("Exported by,Ann\n\nKlasse,Bild", "{c},{n:03}.PNG"),
        ("sep=;\nfile;label", "{n:03}.png;{c}"),
        ("id,img_path,label", "{back:03},{n:03}.png,{c}"),
        (",Image,Category", "{back},{n},{c}"),
        ("image,label", "{back},{n}.0,{c}"),
        ("id,label", "{n}.0,{c}"),
        ("path,label", "{n:03}.jpg,{c}"),
        ("path,label", "C:\\shots\\{n:03}.png,{c}"),
        ("url,label", "https://example.org/a%20b/{n:03}.png?size=2,{c}"),
        ("annotator,choice,id,image", "{third},{c},{back},/data/upload/3/8f2a1c3d-{n:03}.png"),
        ("image,choice", "/data/local-files/?d=set%2F{n:03}.png,{c}"),
        ("filename, ant, bee, Unlabeled", "{n:03}.png, {a}, {b}, 0"),
        ("image,ant,bee,site", "{n:03},{a}.0,{b}.0,s{third}"),
        ("file,kind,checked", "{n:03}.png,{c},yes"),
        ("file,kind_id,kind", "{n:03}.png,{b},{c}"),
        ("path,label,valid", "{n:03}.png,{c},1"),
        ("path,label,tags", "{n:03}.png,{c},x;y"),
        ("path,label,note", '{n:03}.png,{c},"two\nlines"'),
        ("", "{n:03}.png,{c}"),
        ("", "{c}\t{n}"),
        ("", "{n:03}.png {c}"),
        ("", '{{"file_name": "{n:03}.png", "label": "{c}", "size": [1, 2]}}'),
        ("", '{{"image": {n}, "labels": ["{c}"]}}'),
    ],
)
def test_every_form_gives_the_same_labels(header, row):
    reading = Reading(labels=table(header, row))
    assert labelled(reading) == RIGHT
    assert reading.listings["train"].tags is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["pâté", "Größe", "niño", "€5", "l’été", "Ærø"])
def test_encodings(encoding, name):
    Path("t.csv").write_bytes(f"path,label\r\n000.png,{name}\r\n001.png,ok".encode(encoding))
    assert Reading(labels="t.csv").train == {name: 1, "ok": 1}


def test_a_json_array():
    Path("t.json").write_text(json.dumps([{"a": a, "b": b} for a, b in RIGHT.items()], indent=1))
    assert labelled(Reading(labels="t.json")) == RIGHT


@pytest.mark.parametrize("between", ["\r", ",\n", " ", "\n\n// A remark.\n"])
def test_json_lines_however_they_are_separated(between):
    objects = (json.dumps({"file_name": path, "label": name}) for path, name in RIGHT.items())
    Path("t.jsonl").write_bytes(between.join(["", *objects]).lstrip(",").encode())
    assert labelled(Reading(labels="t.jsonl")) == RIGHT


@pytest.mark.parametrize("odd", ["011.png,#N/A,1", "Total,6,6", "text,flag,flag"])
def test_one_odd_row_leaves_one_hot_columns_as_they_are(odd):
    write(
        "t.csv", "file,ant,bee", lambda n: f"{n:03}.png,{1 - n % 2},{n % 2}" if n < 11 else odd, 12
    )
    assert Reading(labels="t.csv").train == {"ant": 6, "bee": 5}


def test_a_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read me first", "Version 2"])
    sheet = book.create_sheet("Labels")
    for row in [["Grades"], [], ["id", "grade"], *([n, n % 2 + 1.0] for n in range(11))]:
        sheet.append(row)
    sheet.append([11, "#N/A"])
    book.save("t.xlsx")
    reading = Reading(labels="t.xlsx")
    assert reading.train == {"1": 6, "2": 5}
    assert "no label: line 15" in reading.said


@pytest.mark.parametrize(
    ("header", "cells", "held"),
    [
        ("set", ["train", "train", "test"], "test"),
        ("Usage", ["Training", "Training", "PublicTest"], "test"),
        ("part", ["", "", "holdout"], "test"),
        ("split", ["train", "train", "dev"], "validation"),
        ("is_valid", ["False", "False", "True"], "validation"),
        ("is_training_image", ["1", "1", "0"], "test"),
    ],
)
def test_a_column_holds_rows_back(header, cells, held):
    file = column(f"path,kind,{header}", [f"{KINDS[n]},{cells[n % 3]}" for n in range(6)])
    assert Reading(labels=file).counts == {
        "train": {"ant": 4, "bee": 4},
        held: {"ant": 2, "bee": 2},
    }
    assert Reading(labels=file, split_column="none", label_column="kind").counts == {"train": BOTH}


def test_folders_hold_rows_back_at_any_depth():
    make("x/zip/seg_{train,test}/{bus,train}/#.png", count=1)
    paths = sorted(Path("data/x").rglob("*.png"))
    write("t.csv", "path,label", lambda n: f"{paths[n]},{paths[n].parent.name}")
    each = {"bus": 1, "train": 1}
    assert Reading(labels="t.csv").counts == {"train": each, "test": each}
    part = Reading("data/x/zip/seg_test", "t.csv")
    assert part.counts == {"train": each}
    assert "not about images of" in part.said


@pytest.mark.parametrize("name", ["_classes.csv", "metadata.csv"])
def test_a_table_in_each_split_is_read_unasked(name):
    make("x/{train,valid,test}/#.png")
    for split, flags in {"train": "0,1", "valid": "1,0", "test": "1,1"}.items():
        write(f"data/x/{split}/{name}", "filename, bus, train", f"#.png,{flags}")
    reading = Reading("data/x")
    assert {split: one.tags[0] for split, one in reading.listings.items()} == {
        "train": ("train",),
        "validation": ("bus",),
        "test": ("bus", "train"),
    }
    assert Reading("data/x", name).counts == reading.counts


def test_a_path_is_first_relative_to_its_table():
    make("more/000.png", "more/001.png")
    write("data/more/t.csv", "path,label", "00#.png,ant", 2)
    assert list(labelled(Reading(labels="data/more/t.csv"))) == [
        "data/more/000.png",
        "data/more/001.png",
    ]


def test_a_row_never_takes_the_namesake_of_its_missing_file():
    make("x/{ant,bee}/#.png", "x/bee/9.png")
    write("t.csv", "path,label", lambda n: f"ant/{[0, 1, 2, 3, 9][n]}.png,ant", 5)
    assert "data/x/bee/9.png" not in labelled(Reading("data/x", "t.csv"))


def test_rows_that_name_no_file_are_explained_briefly():
    lines = refusal(labels=table("name,label", "IMG{n}x.png,{c}")).splitlines()
    assert len(lines) == 4
    assert lines[1].endswith("IMG0x.png")
    assert lines[2].endswith("000.png")


def test_excluded_files_and_totals_are_not_missing():
    file = table("path,label", "{n:03}.png,{c}")
    Path(file).write_text(Path(file).read_text() + "\nTotal,12")
    assert Reading(labels=file, exclude=("01*",)).train == {"ant": 5, "bee": 5}


@pytest.mark.parametrize("quotes", [{10}, {10, 11}, {11}])
def test_an_unclosed_quote_gives_its_line(quotes):
    file = column("path,label,note", ["ant," + '"blurry' * (n in quotes) for n in range(12)])
    assert f"quote on line {min(quotes) + 2} of t.csv" in refusal(labels=file)


def test_two_label_columns_stop_with_a_command_for_each():
    message = refusal(labels=table("path,insect,site", "{n:03}.png,{c},s{third}"))
    assert [one.train for one in offered(message)] == [BOTH, {"s0": 4, "s1": 4, "s2": 4}]
    assert "Did you mean 'insect'?" in refusal(labels="t.csv", label_column="insekt")
    recorded = Reading(labels="t.csv", known=BOTH, label_column="x", recorded={"label_column"})
    assert recorded.train == BOTH


@pytest.mark.parametrize(
    ("cells", "counts"),
    [
        (["#N/A", "?", "-", "no_label", *KINDS[:8]], {"ant": 4, "bee": 4}),
        (["?", *"+-+-+-+-+-+"], {"?": 1, "+": 6, "-": 5}),
        (["NA", "EU"], {"NA": 6, "EU": 6}),
        (["3", "3.0", "4\u00a0", "\u200b4"], {"3": 6, "4": 6}),
        (["AA", "Aa", "aa"], {"AA": 4, "Aa": 4, "aa": 4}),
        (["golden retriever", "golden"], {"golden retriever": 6, "golden": 6}),
        (['"tench, Tinca"', "T-shirt/top"], {"tench, Tinca": 6, "T-shirt/top": 6}),
    ],
)
def test_names(cells, counts):
    assert Reading(labels=column("path,label", cells)).train == counts


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("path,tags", ["rust", "scab; rust", "scab", ""]),
        ("path,label", ["rust", "rust;scab;", "scab", ""]),
        ("path,label", ["rust", "rust|scab", "scab", ""]),
        ("path,label", ["rust", '"rust, scab, rust"', "scab", ""]),
        ("path,x", ["rust", "\"['rust', 'scab']\"", "scab", "[]"]),
        ("path,rust,scab", ["1,0", "1,1", "0,1", "0,0"]),
        ("path,rust,scab", ["x,", "x,x", ",x", ","]),
    ],
)
def test_tags(header, cells):
    listing = Reading(labels=column(header, cells)).listings["train"]
    assert listing.tags == [("rust",), ("rust", "scab"), ("scab",), ()] * 3


@pytest.mark.parametrize("separator", " +")
def test_words_that_are_labels_too_need_a_separator(separator):
    both = f"rust{separator}scab"
    tags, names = offered(refusal(labels=column("path,label", ["rust", "scab", both])))
    assert tags.listings["train"].tags[2] == ("rust", "scab")
    assert names.train == {"rust": 4, "scab": 4, both: 4}


def test_a_tags_column_of_words_needs_a_separator():
    cells = ["haze primary", "clear primary water", "clear primary", "cloudy"]
    tags, _ = offered(refusal(labels=column("path,tags", cells)))
    assert tags.listings["train"].tags[0] == ("haze", "primary")
    dogs = Reading(labels=column("path,tags", ["golden retriever", "labrador retriever"]))
    assert dogs.listings["train"].tags[0] == ("golden retriever",)


def test_a_grade_beside_a_flag_is_not_one_hot():
    file = column("path,grade,blurry", ["2,0", *["0,1", "1,0", "1,1"] * 4])
    assert "It could be 'grade', 'blurry'" in refusal(labels=file)


@pytest.mark.parametrize("cell", ["rust scab", "rust;scab", "rust; scab"])
def test_a_recorded_separator_applies_only_where_it_fits(cell):
    layout = {"tag_separator": " ", "multi_label": True, "recorded": {"tag_separator"}}
    reading = Reading(labels=column("path,label", [cell]), known=["rust", "scab"], **layout)
    assert reading.listings["train"].tags[0] == ("rust", "scab")


def test_a_row_for_each_tag():
    write("t.csv", "path,label", lambda n: f"00{n // 2}.png,{KINDS[n]}", 3)
    [reading] = offered(refusal(labels="t.csv"))
    assert reading.listings["train"].tags == [("ant", "bee"), ("ant",)]


@settings(max_examples=40, derandomize=True, suppress_health_check=list(HealthCheck), deadline=None)
@given(
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    order=st.permutations(range(3)),
    notes=st.lists(st.text('xy ,;|\t\n"é', max_size=8), min_size=12, max_size=12),
)
def test_any_dialect_and_any_notes_give_the_same_labels(delimiter, quoting, order, notes):
    rows = [["path", "label", "note"], *zip(RIGHT, RIGHT.values(), notes, strict=True)]
    with open("t.csv", "w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, delimiter=delimiter, quoting=quoting)
        writer.writerows([row[place] for place in order] for row in rows)
    assert labelled(Reading(labels="t.csv")) == RIGHT
