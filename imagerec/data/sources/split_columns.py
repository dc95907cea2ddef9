"""Splits from a table: a column of names such as train and test, or flags such as is_valid."""

from collections import Counter

from imagerec.data.sources.columns import flag_in, given_columns, is_flag, which_column
from imagerec.data.sources.headers import LABEL_HEADINGS, TAGS_HEADING, Table, heading
from imagerec.data.sources.layout import NONE, Request, choose
from imagerec.data.sources.names import quoted
from imagerec.data.sources.split_names import split_name, split_names, strictest, words_of

_FLAG_WORDS = {"is", "in", "for", "use", "flag"}


def split_columns(table: Table, titles: list[str], request: Request) -> list[str]:
    """Return the column that names the splits, or else the columns that flag them."""
    if request.layout.split_column == NONE:
        return []
    if given := given_columns(table, "split_column", request):
        return given
    labels = given_columns(table, "label_column", request)
    usual = (*LABEL_HEADINGS, TAGS_HEADING)
    titles = [one for one in titles if one not in labels and heading(one) not in usual]
    named = [title for title in titles if heading(title) == "split"]
    named = named or [title for title in titles if _names_splits(table.columns[title])]
    if len({tuple(table.columns[title]) for title in named}) > 1:
        raise which_column(table, "split_column", named, request)
    found = named or [title for title in titles if _flags_split(table, title, titles)]
    if found and heading(found[0]) != "split":
        request.note(
            f"Reading the splits from the column {quoted(found)} of {table.name}."
            " If it means something else, add --split-column none."
        )
    return found


def row_splits(table: Table, titles: list[str], request: Request) -> list[str]:
    """Return each row's split; '' where the table gives none."""
    columns = [_splits_in(table, title, len(titles) == 1, request) for title in titles]
    return list(map(strictest, zip(*columns, strict=True))) or [""] * len(table.places)


def _splits_in(table: Table, title: str, is_alone: bool, request: Request) -> list[str]:
    cells = table.columns[title]
    if heading(title) != "split" and is_flag(cells):
        flagged = meaning.split if (meaning := split_name(title)) else "validation"
        rest = "test" if flagged == "train" and is_alone else ""
        flags = {cell: flag_in(cell) for cell in set(cells)}
        splits = {
            cell: flagged if flag else rest for cell, flag in flags.items() if flag is not None
        }
    else:
        splits = {name: meaning.split for name, meaning in split_names(set(cells)).items()} | {
            "": ""
        }
    for place, cell in zip(table.places, cells, strict=True):
        if cell not in splits:
            raise choose(
                f"Line {place.line} of {place.sheet.file} has the split '{cell}'."
                " Use train, val or test, or a flag of 0 and 1.",
                {f"If '{title}' does not give the splits": request.command(split_column=NONE)},
            )
    return [splits[cell] for cell in cells]


def _names_splits(cells: list[str]) -> bool:
    counts = Counter(filter(None, cells))
    if len(counts) > 12:
        return False
    names = split_names(counts)
    if len({meaning.split for meaning in names.values()}) > 1:
        return sum(counts[name] for name in names) > counts.total() / 2
    return len(names) == len(counts) > 0 and all(one.is_plain for one in names.values())


def _is_flag_heading(title: str) -> bool:
    meaning = split_name(title)
    return meaning is not None and _FLAG_WORDS.issuperset(meaning.rest)


def _flags_split(table: Table, title: str, titles: list[str]) -> bool:
    cells = table.columns[title]
    if not (_is_flag_heading(title) and is_flag(cells)):
        return False
    if heading(title) == "train":  # Among one-hot columns, it is the vehicle.
        has_labels = any(heading(one) in LABEL_HEADINGS for one in table.columns)
        others = (table.columns[one] for one in titles if not _is_flag_heading(one))
        return has_labels or not any(map(is_flag, others))
    # If most rows are 'valid', the word means that they are sound.
    return "valid" not in words_of(title) or list(map(flag_in, cells)).count(True) <= len(cells) / 2
