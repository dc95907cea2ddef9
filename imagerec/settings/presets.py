"""Settings from presets and TOML files."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

from imagerec.errors import ImagerecError, SettingsError, suggestion
from imagerec.runtime.files import PathLike, read_bytes
from imagerec.settings.declarations import AUTO
from imagerec.settings.values import Settings

if TYPE_CHECKING:
    from importlib.resources.abc import Traversable

Configs = PathLike | Sequence[PathLike]


def presets() -> dict[str, Traversable]:
    from importlib import resources

    files = sorted(resources.files("imagerec.configs").iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".toml"): file for file in files if file.name.endswith(".toml")}


def read_settings(config: Configs, values: Mapping[str, Any]) -> Settings:
    """Combine presets, then files, then single values. Later ones win."""
    names = [config] if isinstance(config, str | os.PathLike) else config
    known = presets() if names else {}
    ordered = sorted(
        (os.fspath(name) for name in names if name), key=lambda name: name not in known
    )
    layers = [*(_read_config(name, known) for name in ordered), Settings.read(values)]
    settings = reduce(Settings.overridden_by, layers)
    return settings.without("model") if settings.model == AUTO else settings


def _read_config(name: str, known: dict[str, Traversable]) -> Settings:
    try:
        content = known[name].read_bytes() if name in known else read_bytes(name)
        return Settings.read(tomllib.loads(content.decode("utf-8-sig")))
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
