"""Several tags an image: tells whether cells hold them, and takes them apart."""

import ast
from collections import Counter
from collections.abc import Collection

from imagerec.data.sources.layout import NONE, Request, choose
from imagerec.data.sources.names import tidy

# These also occur inside the names of classes, so they separate tags only if the user says so.
_UNSURE_SEPARATORS = " +/&"


def tags_in_cells(
    cells: Collection[str], is_asked: bool, request: Request
) -> dict[str, list[str]] | None:
    """Return the tags in each of the distinct cells, or None if each is one class."""
    given = request.layout.tag_separator
    if given == NONE and not request.layout.multi_label:
        return None
    lists = {cell: items for cell in cells if (items := as_list(cell)) is not None}
    texts = {cell for cell in cells if cell not in lists and cell not in request.known_classes}
    if given and given != NONE and not _fits(given, texts, request):
        given = None
    separator = given or _separator(texts, is_asked, request)
    if not (is_asked or separator or any(len(items) > 1 for items in lists.values())):
        return None
    whole = {cell: [cell] if cell else [] for cell in cells}
    if separator and separator != NONE:
        whole |= {cell: split_tags(cell, separator) for cell in texts}
    return whole | lists


def _fits(separator: str, cells: set[str], request: Request) -> bool:
    """A recorded separator fits another table if it parts some cell into the model's tags."""
    if request.layout.insists_on("tag_separator") or not request.known_classes:
        return True
    known = {name.lower() for name in request.known_classes}
    return any(known.issuperset(split_tags(cell.lower(), separator)) for cell in cells if cell)


def split_tags(text: str, separator: str) -> list[str]:
    return [tag for part in text.split(tidy(separator) or None) if (tag := tidy(part))]


def as_list(cell: str) -> list[str] | None:
    """Read ['a', 'b'] as JSON and pandas write it, or Label Studio's {"choices": ["a", "b"]}."""
    if cell[:1] + cell[-1:] not in ("[]", "{}"):
        return None
    try:
        value = ast.literal_eval(cell)
    except ValueError, SyntaxError, TypeError, RecursionError:
        return None
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    if isinstance(value, list) and all(isinstance(item, str | int | float) for item in value):
        return [tag for item in value if (tag := tidy(str(item)))]
    return None


def _separator(cells: set[str], is_asked: bool, request: Request) -> str | None:
    labels = cells.union(request.known_classes)
    for separator in ";|," + _UNSURE_SEPARATORS:
        parts = {cell: split_tags(cell, separator) for cell in sorted(cells) if separator in cell}
        if not (parts := {cell: some for cell, some in parts.items() if len(some) > 1}):
            continue
        made_of_labels = [cell for cell, some in parts.items() if labels.issuperset(some)]
        uses = Counter(tag for some in parts.values() for tag in set(some))
        # Names seldom share their words as freely as lists of tags do.
        is_recombined = len(uses) <= len(parts)
        is_list = max(uses.values()) > 2 and max(map(len, parts.values())) > 2
        command = request.command(tag_separator=separator)
        if separator not in _UNSURE_SEPARATORS:
            is_shared = max(uses.values()) > 1 or not labels.isdisjoint(uses)
            if is_asked or made_of_labels or separator == ";" or (separator == "|" and is_shared):
                return separator
        elif request.known_classes:
            if made_of_labels and is_asked:
                return separator
        elif made_of_labels or (is_asked and (is_recombined or is_list)):
            example = next(iter(made_of_labels or parts))
            raise choose(
                f"The label '{example}' could be several tags, or one name.",
                {
                    f"To read it as the tags {' and '.join(parts[example])}": command,
                    "To read it as one name": request.command(tag_separator=NONE),
                },
            )
        if is_recombined and not request.known_classes:
            request.note(f"Reading '{next(iter(parts))}' as one name. If it is tags: {command}")
    return None
