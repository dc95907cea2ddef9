from pathlib import Path

import pytest
from helpers import REPOSITORY, write_classes

import imagerec
from imagerec import ImagerecError, SettingsError
from imagerec.settings.presets import presets, read_settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "no setting 'learning_rat'"),
        ({"epoch": 1}, "Did you mean 'epochs'"),
        ({"lr": "nan"}, "--lr must be a number above 0"),
        ({"lr": "0,01"}, "--lr must be"),
        ({"effort": 1e308}, "up to a million"),
        ({"lr": 10**400}, "--lr must be"),
        ({"epochs": 2.5}, "whole number"),
        ({"size": "3x4x5"}, "64x48"),
        ({"time": "soon"}, "duration"),
        ({"time": 5, "epochs": 5}, "Give one of them"),
        ({"pca": 0, "whiten": 1}, "--whiten would have no effect"),
        ({"pca": 999}, "more than the 144 values"),
        ({"model": "mlp", "width": 8}, "--width would have no effect"),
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
        read_settings("my.toml", {})


@pytest.mark.parametrize("preset", presets())
def test_presets_train(preset):
    write_classes("data", 5, side=32)
    settings = read_settings(preset, {})
    assert settings == read_settings(REPOSITORY / "configs" / f"{preset}.toml", {})
    job = imagerec.pretrain if settings.method else imagerec.train
    assert job("data", config=preset, epochs=2).restarts == 0


def test_gray_is_grey():
    settings = read_settings((), {"color": "Gray", "background": "gray"})
    assert (settings.color, settings.background) == ("grey", "grey")


def test_defaults_replace_neither_given_nor_inherited_values():
    settings = read_settings((), {"lr": 0.5}).inheriting(lr=0.1, seed=3)
    filled = settings.with_defaults(lr=0.2, seed=4, epochs=7)
    assert (filled.lr, filled.seed, filled.epochs, filled.given) == (0.5, 3, 7, {"lr"})


@pytest.mark.parametrize("model", ["mlp", "cnn"])
def test_a_rate_changes_only_the_rate(project, model):
    used = []
    for lr in (0.02, 0.004, 1e-4):
        imagerec.train("data", model=model, lr=lr, effort=0.03)
        used.append(imagerec.inspect().settings | {"lr": None})
    assert used[0] == used[1] == used[2]
