import io
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import rewrite

import imagerec
from imagerec import ImagerecError


def test_the_checkpoint_is_plain_and_holds_no_paths(project, trained):
    with np.load("model.npz", allow_pickle=False) as file:
        text, names = file["metadata"].item(), set(file)
    assert json.loads(text)["classes"] == ["cat", "dog", "fox"]
    assert trained.name not in text
    assert {"network.1.weight", "train_hashes", "val_hashes"} < names


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda meta, _: meta.update(version=3), "newer .* Upgrade imagerec"),
        (lambda meta, _: meta.update(version=0), "no release wrote format version 0"),
        (lambda meta, _: meta.update(format="other"), "not an imagerec checkpoint"),
        (lambda meta, _: meta.pop("classes"), "'classes' is missing"),
        (lambda meta, _: meta["classes"].pop(), "a probability for each class"),
        (lambda meta, _: meta["network"][1].update(units=10**7), "1.weight has shape"),
        (lambda meta, _: meta["preprocessing"].update(width=10**9), "not valid"),
        (lambda _, arrays: arrays.pop("network.1.bias"), "1.bias is missing"),
        (lambda _, arrays: arrays["network.1.bias"].fill(np.nan), "not finite"),
        (lambda _, arrays: arrays.update(train_hashes=np.array([{}])), "not the plain array"),
    ],
)
def test_changed_checkpoints_are_refused(project, change, message):
    with pytest.raises(ImagerecError, match=message):
        imagerec.load(rewrite(change))


def test_damaged_and_foreign_files_are_refused(project):
    data = Path("model.npz").read_bytes()
    np.savez(foreign := io.BytesIO(), weights=np.ones(3))
    claim = {"descr": "<f4", "fortran_order": False, "shape": (10**12,)}
    with (
        zipfile.ZipFile(boast := io.BytesIO(), "w") as zipped,
        zipped.open("metadata.npy", "w") as f,
    ):
        np.lib.format.write_array_header_1_0(f, claim)
    flipped = data[:50_000] + bytes([data[50_000] ^ 1]) + data[50_001:]
    for content, message in [
        *((content, "damaged") for content in (b"", data[:9999], flipped, boast.getvalue())),
        *((content, "not an imagerec") for content in (foreign.getvalue(), pickle.dumps({}))),
    ]:
        Path("bad.npz").write_bytes(content)
        with pytest.raises(ImagerecError, match=message):
            imagerec.load("bad.npz")
