"""The one rule by which the names of folders and the cells of tables become classes."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import chain

from imagerec.data.sources.layout import Request
from imagerec.data.sources.walk import class_name
from imagerec.errors import some_of

_INVISIBLE = re.compile("[\0\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
# Joiners shape emoji and Persian, so they stay in a name, but they do not tell two names apart.
_IGNORED = re.compile(r"[\u200c\u200d]|(?<=\d)(?:\.0+|,00?)$")
# What annotation tools and spreadsheets write where there is no label.
_NO_LABEL = re.compile(r"(?i)no_label|_?unlabell?ed|#(n/a|nv|(value|ref|div/0|null|num)!|name\?)")
# What people type where they know no label. Each can also be a class.
_GAP = re.compile(r"(?i)\?+|[-–—]+|n/?a|nan|null|<na>")


def tidy(text: str) -> str:
    """Remove stray and invisible spaces."""
    is_plain = text.isascii() and "\0" not in text
    return " ".join((text if is_plain else _INVISIBLE.sub("", class_name(text))).split())


def identity(name: str) -> str:
    """Names with the same identity, such as '3' and '3.0 ', are always one class."""
    return _IGNORED.sub("", tidy(name)) or name


def quoted(names: Collection[str], limit: int = 8) -> str:
    return some_of([f"'{name}'" for name in names], limit)


def means_no_label(name: str) -> bool:
    return _NO_LABEL.fullmatch(name) is not None


def missing_labels(counts: Mapping[str, int], known_classes: Collection[str]) -> set[str]:
    """Return the cells that stand for no label. '?' does if it is rare, and not among symbols."""
    missing = set(filter(means_no_label, counts))
    gaps = set(filter(_GAP.fullmatch, counts))
    classes = {name: n for name, n in counts.items() if name and name not in gaps | missing}
    if known_classes:
        missing |= gaps
    elif classes and all(re.search(r"\w", name) for name in classes):
        median = sorted(classes.values())[len(classes) // 2]
        few = max(1, min(median / 2, sum(counts.values()) / 5))
        missing |= {name for name in gaps if counts[name] <= few}
    return missing.difference(known_classes)


def classes_of(
    counts: Mapping[str, int], known_classes: Collection[str], request: Request
) -> dict[str, str]:
    """Map each name to its class: a known class if one fits, else the commonest spelling."""
    spellings = {identity(name): name for name in known_classes}
    for name in sorted(counts, key=lambda name: len(tidy(name))):
        spellings.setdefault(identity(name), tidy(name) or name)
    classes = {
        name: name if name in known_classes else spellings[identity(name)] for name in counts
    }
    totals: Counter[str] = Counter()
    for name, count in counts.items():
        totals[classes[name]] += count
    merged = _merged_by_case(totals, set(known_classes), request)
    return {name: merged.get(spelling, spelling) for name, spelling in classes.items()}


def tags_of(
    names: Sequence[Sequence[str]], known_classes: Collection[str], request: Request
) -> list[tuple[str, ...]]:
    """Turn each image's names into its classes, in order and without repeats."""
    classes = classes_of(Counter(chain.from_iterable(names)), known_classes, request)
    return [tuple(sorted({classes[name] for name in some})) for some in names]


def _merged_by_case(counts: Counter[str], known: set[str], request: Request) -> dict[str, str]:
    alike = defaultdict(list)
    for name in [*sorted(known), *(name for name, _ in counts.most_common() if name not in known)]:
        alike[identity(name).lower()].append(name)
    merged: dict[str, str] = {}
    kept = []
    for usual, *others in alike.values():
        if not (others := [name for name in others if name not in known]):
            continue
        is_distinct = len(alike) == 1 or _case_is_meaning(usual)
        if (request.layout.label_case or ("keep" if is_distinct else "merge")) == "merge":
            merged |= dict.fromkeys(others, usual)
        else:
            kept += [usual, *others]
    if merged:
        pairs = some_of([f"'{name}' as '{usual}'" for name, usual in merged.items()], 4)
        request.note(f"Reading the label {pairs}. To keep them apart, add --label-case keep.")
    if kept and not request.layout.label_case:
        request.note(
            f"{quoted(kept, 6)} differ only by case, and are separate classes."
            " To join them, add --label-case merge."
        )
    return merged


def _case_is_meaning(name: str) -> bool:
    """Case tells single letters apart, and genotypes such as Aa and AaBb, but not words."""
    letters = "".join(filter(str.isalpha, name.lower()))
    return re.fullmatch(r".|(?:(.)\1)+", letters) is not None
