"""Labels in file names, such as cat.12.jpg."""

import os
import re
from collections import Counter

from imagerec.data.sources.walk import class_name
from imagerec.errors import SettingsError

# All before the closing number, the first word, and the last word.
_USUAL_PATTERNS = (r"^(.+?)[-_. (]*\d+\)?\.\w+$", r"^([^-_. ]+)[-_. ]", r"[-_. ]([^-_. ]+)\.\w+$")


def labels_in_names(paths: list[str], pattern: str) -> list[str]:
    """Return what the pattern, or its first parentheses, finds in each name; '' for no match."""
    try:
        compiled = re.compile(class_name(pattern))
    except re.error as error:
        raise SettingsError(
            f"--label-pattern {pattern} is not a regular expression: {error}."
        ) from None
    matches = (compiled.search(class_name(os.path.basename(path))) for path in paths)
    return [(match[min(1, compiled.groups)] or "") if match else "" for match in matches]


def likely_patterns(paths: list[str]) -> dict[str, list[str]]:
    """Return each pattern that finds a few recurring labels in nearly all names, with those."""
    found: dict[str, list[str]] = {}
    for pattern in _USUAL_PATTERNS:
        counts = Counter(labels_in_names(paths, pattern))
        fits = counts.pop("", 0) <= len(paths) / 10 and 2 <= len(counts) <= len(paths) / 3
        if fits and sorted(counts) not in found.values():
            found[pattern] = sorted(counts)
    worded = {pattern: labels for pattern, labels in found.items() if not labels[-1].isdigit()}
    return worded or found
