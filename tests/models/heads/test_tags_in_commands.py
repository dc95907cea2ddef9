import csv
import json
from pathlib import Path

import onnx
import pytest
from helpers import write_classes

import imagerec
from imagerec.models.heads.multi_label import MultiLabel


@pytest.fixture
def tagger(project):
    """A model that gives the right class as a tag, and also gives 'fox' to every image."""
    model = imagerec.load("model.npz")
    head = MultiLabel(model.classifier.classes, thresholds={"cat": 0.7, "dog": 0.7, "fox": 0})
    model.classifier.head = head
    with open("tags.npz", "wb") as file:
        model.write(file)
    assert imagerec.load("tags.npz").classifier.head == head
    return "--checkpoint", "tags.npz"


def test_predict(tagger, run):
    image = "data/test/cat/1-000.png"
    answer = json.loads(run("predict", image, *tagger, "--json").stdout)
    assert (answer["labels"], answer["label"]) == (["cat", "fox"], "cat;fox")
    assert list(answer["probabilities"]) == ["cat", "dog", "fox"]
    (row,) = csv.DictReader(run("predict", image, *tagger, "--csv").stdout.splitlines())
    assert list(row)[:-2] == ["path", "label", "probability", "p_cat", "p_dog", "p_fox"]
    assert float(row["p_cat"]) == pytest.approx(answer["probabilities"]["cat"], abs=1e-4)
    line = run("predict", image, *tagger, "--sort-into", "out").stdout
    assert line.split("\t")[:2] == [image, "cat;fox"]
    assert sorted(file.parent.name for file in Path("out").glob("*/*.png")) == ["cat", "fox"]
    (unsure,) = imagerec.predict(image, "tags.npz", min_confidence=1)
    assert (unsure.label, unsure.labels, unsure.guess) == (None, (), "cat;fox")
    assert next(imagerec.predict(image, "tags.npz", threshold={"fox": 1})).labels == ("cat",)


def test_evaluate(tagger, run):
    write_classes("data/test", 1, ("wolf",), seed=2)
    outputs = "--json", "--mistakes", "m.csv", "--report", "r.html"
    found = json.loads(run("evaluate", "data", *tagger, *outputs).stdout)
    assert (found["images"], found["unknown_classes"], found["confusion"]) == (
        25,
        {"wolf": 1},
        None,
    )
    assert found["micro_f1"] == pytest.approx(2 * 24 / (24 + 42))
    assert found["classes"]["fox"]["precision"] == 8 / 25
    assert found["classes"]["fox"]["average_precision"] == 1
    assert found["mean_average_precision"] > 0.9 > found["macro_f1"]
    assert "cat/1-000.png,cat,cat;fox," in Path("m.csv").read_text()
    assert "added <b>fox</b>" in Path("r.html").read_text()
    shown = (run("evaluate", "data", *tagger, *form).stdout for form in ([], ["--markdown"]))
    for text in (Path("r.html").read_text(), *shown):
        assert "Mean average precision" in text


def test_gates(tagger, run):
    run("evaluate", "data", *tagger, "--min-class-recall", 0.8, "--baseline", "tags.npz")
    run("evaluate", "data", *tagger, "--min-accuracy", 0.5, status=3)
    run("evaluate", "data", *tagger, "--min-accuracy", 0.9, "--threshold", "fox=0.7")
    worse = run("evaluate", "data", *tagger, "--baseline", "model.npz", status=3).stderr
    assert "16 are newly wrong" in worse


def test_explain_inspect_and_export(tagger, run):
    explanation = imagerec.explain("data/test/dog/1-000.png", "tags.npz")
    assert explanation.label == "dog"
    assert explanation.heat.sum(axis=1).argmax() in range(3, 6)
    assert "multi-label" in run("inspect", *tagger).stdout
    run("export", "tags.onnx", *tagger)
    metadata = {entry.key: entry.value for entry in onnx.load("tags.onnx").metadata_props}
    assert json.loads(metadata["thresholds"]) == imagerec.inspect("tags.npz").thresholds
