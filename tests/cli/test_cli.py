import csv
import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from helpers import CLASSES, COMMAND, REPOSITORY, in_subprocess, write_classes

IMAGE = "data/test/dog/1-000.png"


def test_the_contract_of_train_and_evaluate(project, run):
    trained = json.loads(run("train", "data", "--lr", "0.01", "--json").stdout)
    expected = {"checkpoint": "model.npz", "classes": list(CLASSES), "images": 90, "unreadable": 0}
    assert trained.items() >= (expected | {"val_accuracy": 1.0, "restarts": 0}).items()
    assert trained["seconds"] > 0
    scored = json.loads(run("evaluate", "data", "--json").stdout)
    expected = {"accuracy": 1.0, "balanced_accuracy": 1.0, "images": 24, "unreadable": 0}
    assert scored.items() >= (expected | {"split": "test", "excluded": 0}).items()
    expected = {"precision": 1, "recall": 1, "f1": 1, "support": 8}
    assert scored["classes"]["dog"].items() >= expected.items()
    assert scored["confusion"][1] == [0, 8, 0]
    assert 0 < scored["loss"] < 0.5


def test_the_summaries_say_what_was_learned_and_scored(project, run):
    summary = run("train", "data").stdout
    assert "Validation accuracy 100.0%" in summary
    assert "largest class scores 33.3%" in summary
    assert "Saved model.npz" in summary
    assert "18 held-out images" in run("evaluate", "data/train").stdout


def test_predict_agrees_with_evaluate(project, run):
    write_classes("hard", 30, seed=4, contrast=15)
    confusion = json.loads(run("evaluate", "hard", "--json").stdout)["confusion"]
    rows = [line.split("\t") for line in run("predict", "hard").stdout.splitlines()]
    pairs = Counter((Path(path).parent.name, label) for path, label, _ in rows)
    assert confusion == [[pairs[true, said] for said in CLASSES] for true in CLASSES]
    assert len(pairs) > 3


def test_predict_formats_and_order(project, run):
    Path("empty.jpg").touch()
    result = run("predict", IMAGE, "empty.jpg", "data/test/cat", "--json", "--top-k", 9, status=1)
    first, second, *rest = map(json.loads, result.stdout.splitlines())
    assert (first["path"], first["label"]) == (IMAGE, "dog")
    assert first["top"][0] == {"label": "dog", "probability": first["probability"]}
    assert sum(guess["probability"] for guess in first["top"]) == pytest.approx(1)
    assert second == {"path": "empty.jpg", "error": "the file is empty"}
    assert [answer["label"] for answer in rest] == ["cat"] * 8
    (row,) = csv.DictReader(run("predict", IMAGE, "--csv", "--top-k", 2).stdout.splitlines())
    assert (row["label"], row["label_2"]) == ("dog", first["top"][1]["label"])


def test_predict_answers_standard_input_as_it_comes(project):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "predict", "-"], **pipes) as process:
        print(f"{IMAGE}\r\n", file=process.stdin, flush=True)
        assert process.stdout.readline().startswith(f"{IMAGE}\tdog\t")
        assert process.communicate(IMAGE)[0].count("\tdog\t") == 1
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("predict data", 0),
        ("evaluate data --min-class-recall 1 --split train --baseline peeked.npz", 3),
    ],
)
def test_a_closed_pipe_is_quiet_and_keeps_the_status(project, run, arguments, status):
    run("train", "data", "--val-fraction", 0, "--epochs", 1, "--out", "peeked.npz")
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*COMMAND, *arguments.split()], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert done.returncode == status
    assert b"pipe" not in done.stderr.lower()


def test_a_folder_without_images_does_not_stop_predict(project, run):
    Path("empty").mkdir()
    result = run("predict", "empty", IMAGE, status=1)
    assert result.stdout.startswith(IMAGE)
    assert "empty: a folder that holds no images" in result.stderr


@pytest.mark.skipif(os.name != "posix", reason="Windows forbids these names.")
def test_names_stay_text(run):
    write_classes("data", 5, ("=cmd()", "\x1b[2Jred\tline\n"))
    outputs = run("train", "data").output + run("evaluate", "data").output
    lines = run("predict", "data").stdout.splitlines()
    assert "\x1b" not in outputs + "".join(lines)
    assert [line.count("\t") for line in lines] == [2] * 10
    assert ",'=cmd()," in run("predict", "data", "--csv").stdout


def test_results_are_utf8_in_any_locale(project):
    shutil.copy(IMAGE, "猫.png")
    done = in_subprocess("predict", "猫.png", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.stdout.decode().startswith("猫.png\tdog")


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems forbid such names.")
def test_a_name_that_is_not_utf8_is_spelled_out_and_json_keeps_it(project):
    shutil.copy(IMAGE, b"caf\xe9.png")
    text, table, line = (
        in_subprocess("predict", b"caf\xe9.png", *form).stdout.decode()
        for form in ([], ["--csv"], ["--json"])
    )
    assert text.startswith("caf\\xe9.png\tdog")
    assert "caf\\xe9.png,dog" in table
    assert os.fsencode(json.loads(line)["path"]) == b"caf\xe9.png"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("train nowhere", 1, "does not exist"),
        ("train data --config nothing", 1, "neither a preset"),
        ("train data --lr -1", 2, "--lr must be"),
        ("train data --nonsense", 2, "No such option"),
        ("predict nowhere.png", 1, "nowhere.png: no such file"),
        ("predict data --json --csv", 2, "only one of"),
        ("predict data --checkpoint none.npz", 1, "imagerec train"),
        ("evaluate data --split val", 1, "no val images"),
    ],
)
def test_failures_have_a_status_and_a_cause(project, run, arguments, status, message):
    result = run(*arguments.split(), status=status)
    assert message in result.stderr
    assert result.stdout == ""


def test_evaluate_as_a_gate(project, run):
    run("evaluate", "data", "--min-accuracy", 0.95)
    Path(IMAGE).rename("data/test/cat/mislabelled.png")
    assert "below 0.99" in run("evaluate", "data", "--min-accuracy", 0.99, status=3).stderr
    Path(IMAGE).touch()
    assert json.loads(run("evaluate", "data", "--json", status=1).stdout)["unreadable"] == 1


def test_predict_imports_nothing_that_it_does_not_need(project):
    done = in_subprocess("predict", IMAGE, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.decode().splitlines()}
    assert "imagerec.nn.network" in imported
    assert not imported & {"numpy.random", "tqdm", "loky", "filelock", "imagerec.training"}


def test_the_reference_page_is_current():
    page = subprocess.check_output(
        [sys.executable, REPOSITORY / "docs/make_reference.py"], text=True
    )
    assert page == (REPOSITORY / "docs/reference.md").read_text(), "run 'make reference'"


def test_no_label_below_min_confidence(project, run):
    arguments = ("predict", "data/test/cat/1-000.png", "--min-confidence")
    assert run(*arguments, 0.4).stdout.split("\t")[1] == "cat"
    assert run(*arguments, 1).stdout.split("\t")[1] == ""
    answer = json.loads(run(*arguments, 1, "--json").stdout)
    assert (answer["label"], answer["top"][0]["label"]) == (None, "cat")
