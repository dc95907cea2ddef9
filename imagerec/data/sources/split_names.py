"""Tells which split a name stands for: train, seg_test, TestData or holdout."""

import re
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from imagerec.data.sources.listing import SPLIT_NAMES, SPLITS

_SPLIT_WORDS = {
    **SPLIT_NAMES,
    **dict.fromkeys(("holdout", "heldout", "holdback", "heldback"), "test"),
}
# These words have other meanings, so they name a split only beside a training split.
_WEAK_WORDS = {
    **dict.fromkeys(("dev", "validate"), "validation"),
    **dict.fromkeys(("eval", "evaluation", "tests"), "test"),
}
# Words that say nothing about what the pictures show.
_FILLER = re.compile(r"sets?|data|images?|imgs?|photos?|pictures?|pics|files|split|jpe?g|png")
_PACKAGING = re.compile(
    r"(?:all|raw|my)?[\W_]*"
    r"(?:(?:data|sets?|images|imgs|jpe?g|png|examples?|samples|docs|figures|assets)[\W_\d]*)+"
)


class SplitName(NamedTuple):
    split: str
    rest: tuple[str, ...]  # The other words and numbers, such as 'seg' in seg_train.
    is_weak: bool

    @property
    def is_plain(self) -> bool:
        """Can the name mean nothing but the split?"""
        return not self.rest and not self.is_weak


def words_of(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()
    spaced = re.sub(r"(h[eo]ld)[\W_]", r"\1", spaced)
    return re.findall(r"[^\W\d_]+|\d+", _FILLER.sub(" ", spaced))


def is_packaging(name: str) -> bool:
    """Is this a name for any heap of pictures, such as 'images_2' or 'Dataset', and no class?"""
    return _PACKAGING.fullmatch(name.lower()) is not None


@lru_cache(maxsize=1024)
def split_name(name: str) -> SplitName | None:
    words = words_of(name)
    for vocabulary in (_SPLIT_WORDS, _WEAK_WORDS):
        if len(splits := {vocabulary[word] for word in words if word in vocabulary}) == 1:
            rest = tuple(word for word in words if word not in vocabulary)
            return SplitName(splits.pop(), rest, vocabulary is _WEAK_WORDS)
    return None


def vagueness(name: str) -> tuple[bool, int]:
    """A sort key that puts 'test' before 'test_2', and both before 'eval'."""
    meaning = split_name(name)
    return (meaning.is_weak, len(meaning.rest)) if meaning else (True, 0)


def is_numbered(names: Collection[str]) -> bool:
    """Are these runs, days or cameras, such as cam1 and cam2, and so unlikely to be classes?"""
    stems = {re.sub(r"\d+", "", name) for name in names}
    return len(stems) == 1 and stems != {""}


def split_in_path(path: str) -> str:
    """Return the split that the folders of a relative path suggest; '' if they suggest none."""
    meanings = filter(None, map(split_name, re.split(r"[/\\]", path)[:-1]))
    return strictest(meaning.split for meaning in meanings if not meaning.is_weak)


def strictest(splits: Iterable[str]) -> str:
    """Of several marks on one image, one that holds it back wins."""
    return max(splits, key=("", *SPLITS).index, default="")


def split_names(names: Collection[str]) -> dict[str, SplitName]:
    """Read names that stand side by side, where each helps to tell what the others mean."""
    found = {name: meaning for name in names if (meaning := split_name(name))}
    sure = {meaning.split for meaning in found.values() if not meaning.is_weak}
    if "train" not in sure:
        return {name: meaning for name, meaning in found.items() if not meaning.is_weak}
    if sure == {"train", "test"}:  # Then 'eval' is the split that is still lacking.
        for name, meaning in found.items():
            if meaning.is_weak:
                found[name] = meaning._replace(split="validation")
    return found
