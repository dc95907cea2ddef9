"""Settings from presets and TOML files."""

import os
import tomllib
from collections.abc import Sequence
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

from imagerec.errors import ImagerecError, SettingsError, suggestion
from imagerec.settings.declarations import overlay, read_settings


def presets() -> dict[str, Traversable]:
    files = sorted(resources.files("imagerec.configs").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file for file in files if file.name.endswith(".toml")}


def read_configs(configs: Sequence[str | os.PathLike[str]]) -> dict[str, Any]:
    """Combine presets, then files, each in the order given."""
    known = presets()
    names = [os.fspath(config) for config in configs]
    settings: dict[str, Any] = {}
    for name in sorted(names, key=lambda name: name not in known):
        file = known.get(name, Path(name))
        try:
            values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
            settings = overlay(settings, read_settings(values))
        except OSError as error:
            raise ImagerecError(
                f"{name} is neither a preset nor a readable file ({error.strerror})."
                f" {suggestion(name, known)}"
            ) from None
        except UnicodeDecodeError:
            raise ImagerecError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise ImagerecError(f"{name} is not valid TOML: {error}.") from None
        except SettingsError as error:
            raise ImagerecError(f"In {name}: {error}") from None
    return settings
