"""Options that give a share for each class, as in `--threshold defect=0.05`."""

from collections.abc import Collection, Iterable, Mapping

from imagerec.data.sources.walk import class_name
from imagerec.errors import SettingsError, suggestion
from imagerec.settings.kinds import PROPORTION, flag, read_value

Thresholds = Mapping[str, float]


def read_thresholds(given: Thresholds | None, classes: Collection[str]) -> dict[str, float]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or None in given:
        raise SettingsError(f"--threshold takes a class too, as in {next(iter(classes))}=0.2.")
    read = {
        class_name(str(name)): read_value("threshold", PROPORTION, p) for name, p in given.items()
    }
    check_names("threshold", read, classes)
    return read


def check_names(option: str, names: Iterable[str], classes: Collection[str]) -> None:
    for name in names:
        if name not in classes:
            choices = suggestion(name, classes)
            raise SettingsError(f"{flag(option)} names no class: '{name}'. {choices}")
