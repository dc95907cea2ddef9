"""A value for every setting, and the rules by which the user's choices and defaults combine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

from imagerec.data.sources.layout import Layout
from imagerec.errors import SettingsError, suggestion
from imagerec.settings.declarations import DECLARED, LAYOUT_SETTINGS, Declarations, settings_of
from imagerec.settings.kinds import flag, read_value

_RUN_LENGTHS = ("epochs", "effort", "time")


@dataclass(frozen=True)
class Settings(Declarations):
    """`given` names the settings that the user chose, and `inherited` those from an earlier run.

    `with_defaults` changes neither kind.
    """

    given: frozenset[str] = field(default=frozenset(), compare=False)
    inherited: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def read(cls, values: Mapping[str, Any]) -> Self:
        """Check and convert the values that a user gave. None means not given."""
        given = _converted(values)
        if len(lengths := [flag(name) for name in _RUN_LENGTHS if name in given]) > 1:
            raise SettingsError(
                f"{' and '.join(lengths)} each set the run's length. Give one of them."
            )
        return cls(**given, given=frozenset(given))

    @classmethod
    def stored(cls, values: Mapping[str, Any], given: Iterable[str] = ()) -> Self:
        """Read what `as_dict` wrote. A setting that is newer than the file has its default."""
        return cls(**_converted(values), given=frozenset(given))

    @property
    def kind(self) -> str:
        """The model, or the method of `pretrain`."""
        return self.method or self.model

    def as_dict(self, names: Iterable[str] = DECLARED) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names}

    def given_values(self) -> dict[str, Any]:
        return self.as_dict(name for name in DECLARED if name in self.given)

    def layout(self, recorded: Mapping[str, Any] | None = None) -> Layout:
        """Say how to read the data. A model's `recorded` settings fill in what was not given."""
        earlier = Settings.stored(recorded or {})
        taken = {
            name: value
            for name, value in earlier.as_dict(LAYOUT_SETTINGS).items()
            if value and name not in self.given
        }
        return Layout(**self.as_dict(LAYOUT_SETTINGS) | taken, recorded=frozenset(taken))

    def is_fixed(self, name: str) -> bool:
        return name in self.given or name in self.inherited

    def with_defaults(self, **values: Any) -> Self:
        return replace(self, **{name: values[name] for name in values if not self.is_fixed(name)})

    def inheriting(self, **values: Any) -> Self:
        """Take these values where the user gave none, and keep defaults from replacing them."""
        return replace(self.with_defaults(**values), inherited=self.inherited.union(values))

    def without(self, name: str) -> Self:
        """Open a setting to defaults again."""
        return replace(self, given=self.given - {name}, inherited=self.inherited - {name})

    def overridden_by(self, later: Settings) -> Self:
        """Let the later choices win. One way to give the run's length replaces the others."""
        replaced = () if later.given.isdisjoint(_RUN_LENGTHS) else _RUN_LENGTHS
        values = self.as_dict(self.given.difference(replaced)) | later.given_values()
        return type(self)(**values, given=frozenset(values))

    def refuse_unused(self, names: Iterable[str], reason: str) -> None:
        """A value that the user gave is used or refused, never ignored."""
        if unused := [flag(name) for name in names if name in self.given]:
            raise SettingsError(f"{' and '.join(unused)} would have no effect: {reason}.")

    def refuse_other_models_settings(self, kind: str) -> None:
        for name in sorted(self.given.difference(settings_of(kind))):
            models = " or ".join(DECLARED[name].metadata["models"])
            self.refuse_unused([name], f"it is for {models}, not {kind}")


def _converted(values: Mapping[str, Any]) -> dict[str, Any]:
    converted = {}
    for key, value in values.items():
        name = key.replace("-", "_")
        if name not in DECLARED:
            raise SettingsError(f"There is no setting '{key}'. {suggestion(name, DECLARED)}")
        if value is not None:
            converted[name] = read_value(name, DECLARED[name].metadata["kind"], value)
    return converted
