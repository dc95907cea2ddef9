"""The options that say how to read data, and the commands that offer another reading."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any

from imagerec.errors import ImagerecError, command_line

Note = Callable[[str], None]
NONE = "none"  # As a split column or a tag separator, this says that there is none.
MAX_COMMANDS = 6


@dataclass(frozen=True)
class Layout:
    """Each field is the command-line option of the same name. Unset ones are told by content."""

    path_column: str | None = None
    label_column: str | None = None
    split_column: str | None = None
    label_pattern: str | None = None
    train_folder: str | None = None
    val_folder: str | None = None
    test_folder: str | None = None
    exclude: tuple[str, ...] = ()
    multi_label: bool = False
    tag_separator: str | None = None
    label_case: str | None = None  # "keep" or "merge", for names that differ only by case.
    keep_masks: bool = False
    # The fields whose values come from a checkpoint. They were given for the training data, so
    # each applies only where it fits. A value that the user gives now must fit.
    recorded: frozenset[str] = frozenset()

    def insists_on(self, name: str) -> bool:
        return bool(getattr(self, name)) and name not in self.recorded

    def words(self) -> Iterator[str]:
        """Spell the fields that are set as command-line options."""
        for name in (field.name for field in fields(self) if field.name != "recorded"):
            value = getattr(self, name)
            for one in filter(None, value if isinstance(value, tuple | list) else [value]):
                yield option(name)
                if one is not True:
                    yield one


AUTOMATIC = Layout()


def option(field: str) -> str:
    return "--" + field.replace("_", "-")


@dataclass(frozen=True)
class Request:
    """What to read and how. A model's `known_classes` settle what names alone leave open."""

    data: str
    labels: str | None
    note: Note
    known_classes: Collection[str]
    layout: Layout

    def command(self, data: str = "", labels: str = "", **changes: Any) -> str:
        """Return the command that trains with these changes to the request."""
        changes["exclude"] = (*self.layout.exclude, *changes.get("exclude", ()))
        table = ["--labels", file] if (file := labels or self.labels) else []
        options = replace(self.layout, **changes).words()
        return command_line(["imagerec", "train", data or self.data, *table, *options])


def choose(problem: str, commands: dict[str, str]) -> ImagerecError:
    """Return the error that states a problem, and then each reading above its command."""
    readings = list(commands.items())[:MAX_COMMANDS]
    lines = (line for reading, command in readings for line in (f"{reading}:", f"  {command}"))
    return ImagerecError(problem, *lines)
