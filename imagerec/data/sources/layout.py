"""The options that say how to read a data folder or a table of labels."""

from dataclasses import dataclass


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
