import csv
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from helpers import save, write_classes

import imagerec

HOSTILE = '<img src=x onerror="document.title=1">$\\frac$ 猫|'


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


def test_a_page_for_200_classes_stays_small():
    for n, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (400, 8, 8), "u1")):
        save(f"data/{n % 200}/{n}.png", pixels)
    imagerec.train("data", epochs=1)
    assert len(imagerec.evaluate("data", report="r.html").markdown().splitlines()) < 50
    assert Path("r.html").stat().st_size < 500_000


@pytest.mark.skipif(os.name != "posix", reason="Windows forbids the hostile names.")
def test_pages_in_a_real_browser(tmp_path):
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not browser:
        assert not (os.environ.get("CI") and sys.platform == "linux"), "CI must have a browser"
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


def test_a_weak_judge_lists_no_suspects(run):
    write_classes("data", 40, contrast=0)
    said = run("check", "data", "--report", "r.html").stdout
    assert said.startswith("Labels were judged by models that get")
    for text in (said, Path("r.html").read_text()):
        assert "too weak" in text
        assert "Likely wrong labels" not in text


def test_two_classes_show_the_choice_of_a_threshold(run):
    write_classes("data", (40, 20), ("good", "defect"), contrast=10)
    imagerec.train("data", epochs=2)
    said = run("evaluate", "data", "--report", "r.html").stdout
    for text in (said, Path("r.html").read_text()):
        assert all(words in text for words in ("ROC curve", "defect=0.05", "--min-confidence"))
