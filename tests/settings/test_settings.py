from pathlib import Path

import pytest
from helpers import REPOSITORY, write_classes

import imagerec
from imagerec import ImagerecError, SettingsError
from imagerec.settings.presets import presets, read_configs


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "no setting 'learning_rat'"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"lr": "nan"}, "--lr must be a number above 0"),
        ({"lr": "0,01"}, "--lr must be"),
        ({"epochs": 2.5}, "whole number"),
        ({"size": "3x4x5"}, "64x48"),
        ({"time": "soon"}, "duration"),
        ({"time": 5, "epochs": 5}, "Give one of them"),
        ({"pca": 0, "whiten": 1}, "--whiten would have no effect"),
        ({"pca": 999}, "more than the 144 values"),
        ({"width": 8}, "--width would have no effect"),
        ({"optimizer": "muon", "hidden": []}, "for convolutions"),
        ({"val_fraction": 0, "patience": 2}, "needs validation images"),
        ({"val_fraction": 0, "min_accuracy": 0.5}, "needs validation images"),
        ({"min_accuracy": 90}, "from 0 to 1"),
        ({"init": "model.npz", "hidden": 7}, "--hidden cannot change with --init"),
        ({"cache": False, "cache_dir": "x"}, "no effect"),
    ],
)
def test_a_given_value_is_used_or_refused(project, settings, message):
    with pytest.raises(SettingsError, match=message):
        imagerec.train("data", **settings)


def test_order_of_settings_and_a_file_saved_on_windows(project):
    text = "\ufeff# Réglages\r\nbatch-size = 16\r\nlr = 0.5\r\ntime = '9m'\r\n"
    Path("my.toml").write_bytes(text.encode())
    imagerec.train("data", config=["my.toml", "linear"], lr=0.02, epochs=1)
    used = imagerec.load("model.npz").settings
    assert (used["hidden"], used["batch_size"], used["lr"], used["time"]) == ([], 16, 0.02, None)


@pytest.mark.parametrize(
    ("text", "message"), [("dropuot = 0.1", "my.toml.*Did you mean 'dropout'"), ("lr =", "TOML")]
)
def test_faults_in_a_settings_file(text, message):
    Path("my.toml").write_text(text)
    with pytest.raises(ImagerecError, match=message):
        read_configs(["my.toml"])


@pytest.mark.parametrize("preset", presets())
def test_presets_train(preset):
    write_classes("data", 5, side=32)
    settings = read_configs([preset])
    assert settings == read_configs([REPOSITORY / "configs" / f"{preset}.toml"])
    job = imagerec.pretrain if "method" in settings else imagerec.train
    assert job("data", config=preset, epochs=2).restarts == 0
