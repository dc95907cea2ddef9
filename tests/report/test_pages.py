import csv
import json
import os
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from helpers import CLASSES, save, write_classes

import imagerec
from imagerec import ImagerecError
from imagerec.report.gates import baseline_gate, sign_test

HOSTILE = '<img src=x onerror="document.title=1">$\\frac$ 猫|'


@pytest.fixture
def mislabelled(project):
    Path("data/test/dog/1-000.png").rename("data/test/cat/=wrong.png")


def test_the_page_the_list_and_the_summary(mislabelled, run, tmp_path):
    outputs = ("--report", "r.html", "--mistakes", "m.csv", "--markdown")
    result = run("evaluate", tmp_path / "data", *outputs, "--min-accuracy", 1, status=3)
    page, listed = Path("r.html").read_text(), Path("m.csv").read_text()
    assert "embeds images" in result.stderr
    assert "### Accuracy 95.8% (95% interval 79.8% to 99.3%)" in result.stdout
    assert "| cat | 9 | 88.9% |" in result.stdout
    assert all(text in page for text in ("95.8%", "Gate missed", "Learning curves", "image/png"))
    assert not re.search(r'(src|href)="(?!data:)', page)
    (mistake,) = csv.DictReader(listed.splitlines())
    assert list(mistake.values())[:3] == ["test/cat/=wrong.png", "cat", "dog"]
    assert tmp_path.name not in page + listed + result.stdout
    run("evaluate", "data", "--report", "r.html", "--no-images")
    assert "image/png" not in Path("r.html").read_text()


def test_outputs_overwrite_no_input(project):
    Path("labels.csv").write_text("path,label\n")
    for options in (
        {"mistakes": "labels.csv", "labels": "labels.csv"},
        {"report": "data/r.html"},
        {"report": "model.npz"},
    ):
        with pytest.raises(ImagerecError, match=r"is an input|inside the data|ends in \.html"):
            imagerec.evaluate("data", **options)


def test_a_page_for_200_classes_stays_small():
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (400, 8, 8), "u1")):
        save(f"data/{n % 200}/{n}.png", pixels)
    imagerec.train("data", epochs=1)
    assert len(imagerec.evaluate("data", report="r.html").markdown().splitlines()) < 50
    assert Path("r.html").stat().st_size < 500_000


def test_pages_in_a_real_browser(tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not browser:
        assert not os.environ.get("CI"), "CI must have a browser"
        pytest.skip("needs chromium")
    write_classes("data", 15, ("plain", HOSTILE), contrast=0)
    shutil.copy("data/plain/0-000.png", Path("data", HOSTILE, "<b>.png"))
    imagerec.train("data", epochs=1)
    imagerec.evaluate("data", report="evaluation.html")
    imagerec.check("data", report="audit.html", epochs=1)
    Path("probe.html").write_text("""
        <iframe src="evaluation.html" width="900"></iframe><iframe src="audit.html"></iframe>
        <script>onload = () => document.body.textContent = JSON.stringify([0, 1].map(n => {
            const page = frames[n].document, root = page.documentElement;
            return {
                title: page.title, text: encodeURIComponent(page.body.innerText),
                widths: [...page.images].map(image => image.naturalWidth),
                overflows: root.scrollWidth > root.clientWidth,
            };
        }))</script>""")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path}/profile", "--allow-file-access-from-files", "--dump-dom"]
    command = [browser, *flags, (tmp_path / "probe.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=90).stdout
    pages = json.loads(re.search(r"<body>(.*)</body>", shown)[1])
    assert [page["title"] for page in pages] == ["Evaluation on data", "Audit of data"]
    for page in pages:
        assert HOSTILE in unquote(page["text"])
        assert len(page["widths"]) >= 2
        assert all(page["widths"]), "an image did not load"
        assert not page["overflows"]


def test_recall_gates(mislabelled, run):
    run("evaluate", "data", "--min-class-recall", 0.8)
    assert "'cat' is 0.8889" in run("evaluate", "data", "--min-class-recall", 0.9, status=3).stderr
    run("evaluate", "data", "--min-class-recall", 0.9, "--min-class-recall", "cat=0.5")
    assert "'fox'" in run("evaluate", "data", "--min-class-recall", "fix=0.5", status=2).stderr
    shutil.rmtree("data/test/fox")
    run("evaluate", "data", "--min-class-recall", "dog=1")
    assert "no images of 'fox'" in run("evaluate", "data", "--min-class-recall", 0, status=3).stderr


def test_the_baseline_test_by_hand():
    assert sign_test(8, 2) == pytest.approx(56 / 1024)
    labels, right = np.repeat([0, 1], 100), np.ones(200, bool)
    assert baseline_gate("ab", labels, np.arange(200) >= 4, right) == []
    traded = np.arange(200) >= 10, np.arange(200) < 190  # Equal overall, but 'a' pays for 'b'.
    (sentence,) = baseline_gate("ab", labels, *traded)
    assert "on 'a': of 100 images, 10 are newly wrong" in sentence


def test_the_baseline_gate_uses_images_new_to_both(project, run):
    run("train", "data", "--out", "bad.npz", "--epochs", 1, "--lr", "1e-9", "--seed", 1)
    run("evaluate", "data", "--baseline", "bad.npz")
    worse = run("evaluate", "data", "--checkpoint", "bad.npz", "--baseline", "model.npz", status=3)
    assert "Worse than the baseline overall" in worse.stderr
    run("train", "data/test", "--out", "peeked.npz", "--val-fraction", 0, "--epochs", 1)
    assert "new to both" in run("evaluate", "data", "--baseline", "peeked.npz", status=3).stderr
    run("train", "data", "--baseline", "model.npz", "--epochs", 1, "--lr", "1e-9", status=3)


def test_no_label_below_min_confidence(project, run):
    arguments = ("predict", "data/test/cat/1-000.png", "--min-confidence")
    assert run(*arguments, 0.4).stdout.split("\t")[1] == "cat"
    assert run(*arguments, 1).stdout.split("\t")[1] == ""
    answer = json.loads(run(*arguments, 1, "--json").stdout)
    assert (answer["label"], answer["top"][0]["label"]) == (None, "cat")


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
