import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny_backbones
from click.testing import CliRunner
from helpers import write_classes
from hypothesis import settings
from safetensors.numpy import save_file

import imagerec
from imagerec.cli.main import cli
from imagerec.models.catalogue import FAMILIES

settings.register_profile("quick", max_examples=30, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Each test works in an empty folder, with a cache of its own."""
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_CACHE_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):  # What platformdirs reads.
        monkeypatch.setenv(name, str(tmp_path / "user-cache"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A folder with data/train, data/test and a model of them. Tests must not change it."""
    root = tmp_path_factory.mktemp("trained")
    write_classes(root / "data/train", 30)
    write_classes(root / "data/test", 8, seed=1)
    imagerec.train(root / "data", root / "model.npz", epochs=15, cache=False)
    return root


@pytest.fixture
def project(trained):
    """A copy of `trained` in the working folder."""
    shutil.copytree(trained, os.curdir, dirs_exist_ok=True)


@pytest.fixture
def run():
    """Run a command in this process, and check its exit status."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def backbone(monkeypatch):
    """Put a tiny network in a published one's place, and return the settings that train it."""

    def backbone(model):
        family = tiny_backbones.FAMILIES[model]
        monkeypatch.setitem(FAMILIES, model, family)
        os.makedirs(model, exist_ok=True)
        save_file(dict(tiny_backbones.make_weights(family)), f"{model}/model.safetensors")
        return {"model": model, "weights": os.path.abspath(model), "size": "56x42"}

    return backbone


@pytest.fixture
def mislabelled(project):
    Path("data/test/dog/1-000.png").rename("data/test/cat/=wrong.png")


@pytest.fixture
def random():
    return np.random.default_rng(0)
