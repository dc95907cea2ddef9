"""Which images show the same part or specimen, and so belong on one side of a split."""

import os
import re

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.sources.listing import Listing, Note
from imagerec.data.sources.walk import class_name
from imagerec.data.splits.originals import original_names
from imagerec.errors import ImagerecError, SettingsError, counted, suggestion
from imagerec.runtime.backend import Array


def group_keys(listing: Listing, rule: str | None, note: Note, required: bool = True) -> Array:
    """Return a number for each image's group, or 0 if it is in none.

    Without a rule, a labels file's `group` column applies.
    """
    names = group_names(listing, rule)
    if not any(names):
        if rule not in (None, "none") and required:
            problem = f"--group {rule} puts no image of {listing.folder} in a group"
            hint = (
                suggestion(rule, listing.columns)
                if rule.startswith("column:") and listing.columns
                else ""
            )
            raise ImagerecError(f"{problem}. {hint or 'Change it, or pass --group none.'}")
        return np.zeros(len(listing.paths), np.uint64)
    if rule != "original" and (ungrouped := names.count("")):
        note(f"Treating {counted(ungrouped, 'image')} in no group as unrelated to any other.")
    folded = (ascii(class_name(name).casefold()).encode() if name else b"" for name in names)
    return np.array([xxh3_64_intdigest(name) if name else 0 for name in folded], np.uint64)


def group_names(listing: Listing, rule: str | None) -> list[str]:
    """Return the name of each image's group, "" for one in none, or no names at all."""
    if rule in (None, "none"):
        return [] if rule else listing.columns.get("group", [])
    if rule == "original":
        return original_names(listing)
    if rule == "subfolder":
        homes = listing.homes or [listing.folder] * len(listing.paths)
        below = map(str.removeprefix, listing.paths, homes, strict=True)
        return [os.path.dirname(path).lstrip(os.sep).partition(os.sep)[0] for path in below]
    if rule.startswith("column:"):
        from imagerec.data.sources.tables import heading

        return listing.columns.get(heading(rule.removeprefix("column:")), [])
    try:
        pattern = re.compile(class_name(rule))
    except re.error as error:
        raise SettingsError(f"--group {rule} is not a regular expression: {error}.") from None
    matches = (pattern.search(class_name(os.path.basename(path))) for path in listing.paths)
    return [(match[min(1, pattern.groups)] or "") if match else "" for match in matches]
