"""Labels from class folders, or from the names of the files."""

import re
from collections import Counter
from collections.abc import Collection
from itertools import chain

from imagerec.data.sources.arrangement import Arrangement, unwrapped
from imagerec.data.sources.doubts import question_classes
from imagerec.data.sources.file_names import labels_in_names
from imagerec.data.sources.flat import refuse_flat_folders
from imagerec.data.sources.layout import NONE
from imagerec.data.sources.left_out import (
    Exclusions,
    dicom_files,
    note_archives,
    note_hidden,
    note_loose_images,
)
from imagerec.data.sources.listing import Listing, Source
from imagerec.data.sources.masks import masks_among
from imagerec.data.sources.names import classes_of, means_no_label, tags_of
from imagerec.data.sources.shared_pictures import with_shared_pictures_merged
from imagerec.data.sources.split_folders import held_back_inside
from imagerec.data.sources.split_names import is_packaging, split_name
from imagerec.data.sources.tags import split_tags
from imagerec.data.sources.walk import UNSURE, Folder
from imagerec.errors import ImagerecError, counted, some_of

_HEAPS = {"unknown", "all", "img", "photos", "pictures"}  # As the only folder of a split.


class FolderSource(Source):
    def __init__(self, arrangement: Arrangement, exclusions: Exclusions) -> None:
        self.arrangement, self.exclusions = arrangement, exclusions
        self.request, self.note = arrangement.request, arrangement.request.note
        self.root = arrangement.root.path
        self.folders = dict(arrangement.splits)
        if list(self.folders) == ["train"]:
            self.folders |= dict.fromkeys(self._splits_inside_classes(), self.folders["train"])
        self.splits = self.folders.keys()
        self._listings: dict[str, Listing] = {}

    def listing(self, split: str) -> Listing:
        if split not in self._listings:
            self._listings[split] = self._named(self._list(split))
            self.exclusions.report()
        return self._listings[split]

    def _splits_inside_classes(self) -> list[str]:
        classes = self._parent_of_classes("train").filled
        found = (set(held_back_inside(one, self.request).values()) for one in classes)
        return [split for split, count in Counter(chain(*found)).items() if count > 1]

    def _parent_of_classes(self, split: str) -> Folder:
        folder = self.folders[split]
        is_settled = folder is self.arrangement.root
        return unwrapped(folder, self.request, lambda _: is_settled)

    def _list(self, split: str) -> Listing:
        parent, layout = self._parent_of_classes(split), self.request.layout
        # A recorded pattern gives way to folders that are named after the model's classes.
        has_classes = not parent.inner_names.isdisjoint(self.request.known_classes)
        above = [self.arrangement.top, self.arrangement.root] if split == "train" else []
        if layout.label_pattern and (layout.insists_on("label_pattern") or not has_classes):
            listing = self._by_file_names(parent, split, layout.label_pattern)
        else:
            classes = self._class_folders(parent, split)
            if split == "train":
                refuse_flat_folders(self.arrangement, parent, classes)
                question_classes(self.arrangement, parent, classes)
            listing = self._by_folders(parent, split, classes)
            note_loose_images(dict.fromkeys([*above, parent]), self.note)
        inside = [one for one in parent.contents.folders if one not in self.folders.values()]
        note_archives(dict.fromkeys([*above, parent, *inside]), self.note)
        return _without(listing, dicom_files(listing.paths, self.note))

    def _class_folders(self, parent: Folder, split: str) -> list[Folder]:
        classes = []
        left_out: dict[str, list[str]] = {}
        for folder in parent.contents.folders:
            if parent.lies_in(folder) or folder in self.arrangement.splits.values():
                continue
            if reason := self._why_no_class(folder, parent, split):
                left_out.setdefault(reason, []).append(folder.path)
            else:
                classes.append(folder)
        for reason, paths in left_out.items():
            self.note(f"Leaving out {some_of(paths, 4)}: {reason}.")
        note_hidden(parent, self.note)
        return classes

    def _why_no_class(self, folder: Folder, parent: Folder, split: str) -> str | None:
        if not folder.holds_images:
            return "a folder that holds no images is not a class"
        if folder.is_unsure:
            return "its images have no label yet"
        if folder.name in self.request.known_classes:
            return None
        if folder.is_sorted and folder.inner_names & {UNSURE, *parent.inner_names}:
            return "it holds images that imagerec sorted, and is not a class"
        if folder.name == UNSURE and split == "train":
            command = self.request.command(exclude=[UNSURE])
            self.note(f"Reading {folder.path} as a class. If its images have no label: {command}")
        if re.fullmatch(r"cluster-\d{2,}", folder.name):
            return "a cluster is not a class until you rename it"
        if means_no_label(folder.name):
            return "its name says that its images have no label"
        is_heap = is_packaging(folder.name) or folder.name.lower() in _HEAPS
        if split != "train" and len(parent.filled) == 1 and (is_heap or split_name(folder.name)):
            train = self.folders.get("train")
            if not train or folder.name not in train.inner_names:
                return "it is a flat folder of images, and not a class"
        return None

    def _by_folders(self, parent: Folder, split: str, classes: list[Folder]) -> Listing:
        listing = Listing(parent.path, split)
        # The classes of the training folder may hold other splits, as in cat/test/.
        is_training_folder = self.folders[split] is self.folders.get("train")
        held = {
            folder: held_back_inside(folder, self.request) if is_training_folder else {}
            for folder in classes
        }
        avoid = self._real_paths(*parent.contents.folders, *chain(*held.values()))
        masks: set[str] = set()
        for folder, inner in held.items():
            homes = [one for one in inner if inner[one] == split]
            for home in homes if is_training_folder and split != "train" else [folder]:
                paths = home.images(avoid)
                masks |= self._masks(paths)
                listing.paths += paths
                listing.labels += [folder.name] * len(paths)
                listing.homes += [_home(home, inner)] * len(paths)
        inner_splits = {
            name for name, folder in self.folders.items() if folder is self.folders[split]
        }
        unused = [
            one.path for inner in held.values() for one in inner if inner[one] not in inner_splits
        ]
        if unused and split == "train":
            self.note(f"Leaving out {some_of(unused, 4)}: its name says that it is held back.")
        return self._without_masks(listing, masks)

    def _by_file_names(self, parent: Folder, split: str, pattern: str) -> Listing:
        held = held_back_inside(parent, self.request)
        paths = parent.images(self._real_paths(*held))
        listing = Listing(parent.path, split, paths, labels_in_names(paths, pattern))
        unmatched = [path for path, label in zip(paths, listing.labels, strict=True) if not label]
        if split == "train" and len(unmatched) == len(paths):
            example = f", such as {paths[0]}" if paths else ""
            raise ImagerecError(
                f"--label-pattern {pattern} fits no file in {parent.path}{example}."
            )
        if unmatched:
            images = counted(len(unmatched), "image")
            self.note(
                f"Leaving out {images} that --label-pattern does not fit: {some_of(unmatched, 3)}."
            )
        return self._without_masks(_without(listing, set(unmatched)), self._masks(paths))

    def _real_paths(self, *folders: Folder) -> frozenset[str]:
        """A link to another class or split would give its images a second label, or leak them."""
        return frozenset(one.real_path for one in (*folders, *self.folders.values()))

    def _masks(self, paths: list[str]) -> set[str]:
        return set() if self.request.layout.keep_masks else masks_among(paths)

    def _without_masks(self, listing: Listing, masks: set[str]) -> Listing:
        if masks:
            self.note(
                f"Leaving out {counted(len(masks), 'mask')}, each the two-valued twin of a photo:"
                f" {some_of(sorted(masks), 2)}. To keep them, add --keep-masks."
            )
        return _without(listing, masks)

    def _named(self, listing: Listing) -> Listing:
        """Turn names into classes or tags, spelled as the model or the training split has them."""
        layout, known = self.request.layout, self.request.known_classes
        if not known and listing.split != "train" and "train" in self.folders:
            train = self.listing("train")
            known = set(chain(*train.tags) if train.tags else train.labels)
        counts = Counter(listing.labels)
        separator = None if layout.tag_separator == NONE else layout.tag_separator
        if not (layout.multi_label or separator):
            classes = classes_of(counts, known, self.request)
            if any(name != spelling for name, spelling in classes.items()):
                listing.labels = [classes[name] for name in listing.labels]
            return listing
        parts = {
            name: split_tags(name, separator)
            for name in counts
            if separator and name not in self.request.known_classes
        }
        listing.set_tags(
            tags_of([parts.get(name, [name]) for name in listing.labels], known, self.request)
        )
        return with_shared_pictures_merged(listing)


def _home(folder: Folder, held_back: Collection[Folder]) -> str:
    """With cat/train/ beside cat/test/, the subfolders of cat/train/ are the groups."""
    rest = [one for one in folder.contents.folders if one not in held_back]
    is_split = held_back and len(rest) == 1 and not folder.contents.images
    return rest[0].path if is_split else folder.path


def _without(listing: Listing, paths: set[str]) -> Listing:
    return listing.only([path not in paths for path in listing.paths]) if paths else listing
