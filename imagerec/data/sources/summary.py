"""Says what was found, in a few lines however many classes there are."""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

from imagerec.data.sources.listing import Listing
from imagerec.data.sources.walk import natural_order
from imagerec.errors import counted, printable

MAX_NAMED = 20  # With more classes than this, only the largest and the smallest are named.


def describe(listings: Iterable[Listing | None], unread: Iterable[str] = ()) -> list[str]:
    """Return a line for each split, and one for each `unread` split, which is held back."""
    lines = [_describe(listing) for listing in listings if listing and listing.paths]
    return [*map(printable, lines), *(f"{split}: held back, and not read" for split in unread)]


def _describe(listing: Listing) -> str:
    images = f"{listing.split}: {counted(len(listing.paths), 'image')}"
    if not listing.is_labelled:
        return f"{images} without labels"
    if listing.tags is None:
        counts = Counter(listing.labels)
        return f"{images} in {counted(len(counts), 'class')}: {_named(counts)}"
    counts = Counter(chain.from_iterable(listing.tags))
    untagged = f"; {count:,} with no tag" if (count := listing.tags.count(())) else ""
    return f"{images} with {counted(len(counts), 'tag')}: {_named(counts)}{untagged}"


def _named(counts: Counter[str]) -> str:
    def joined(names: list[str]) -> str:
        return ", ".join(f"{name} ({counts[name]:,})" for name in names)

    names = sorted(counts, key=natural_order)
    if len(names) <= MAX_NAMED:
        return joined(names)
    names.sort(key=lambda name: -counts[name])
    return f"{joined(names[:6])}, {len(names) - 10:,} others, {joined(names[-4:])}"
