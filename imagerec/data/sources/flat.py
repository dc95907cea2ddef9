"""Refuses flat folders that are no classes, with the command that finds their labels."""

from collections import Counter

from imagerec.data.sources.arrangement import Arrangement
from imagerec.data.sources.file_names import likely_patterns
from imagerec.data.sources.layout import choose
from imagerec.data.sources.left_out import dicom_files, explain_emptiness
from imagerec.data.sources.listing import LAYOUT
from imagerec.data.sources.names import quoted
from imagerec.data.sources.nearby_tables import nearby_tables
from imagerec.data.sources.split_names import is_numbered, is_packaging
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError, some_of


def refuse_flat_folders(arrangement: Arrangement, parent: Folder, classes: list[Folder]) -> None:
    """Check that the `classes` in `parent`, the training folder, are what is to be learned."""
    if classes and arrangement.request.known_classes:
        return
    if len(classes) < 2:
        _refuse_lack_of_classes(arrangement, parent, classes)
    elif "train" not in arrangement.named and all(one.is_flat for one in classes):
        _refuse_beside_table(arrangement, parent, classes)


def _refuse_lack_of_classes(
    arrangement: Arrangement, parent: Folder, classes: list[Folder]
) -> None:
    request, images = arrangement.request, parent.images()
    dicom_files(images, lambda _: None)
    cause = explain_emptiness(parent)
    if not images:
        raise ImagerecError(*([cause] if cause else [f"{parent.path} holds no images.", *LAYOUT]))
    commands = {
        f"To take the labels from {table.name}": request.command(labels=table.name)
        for table, paths in nearby_tables(arrangement, parent, len(images) / 2)
        if len(set(paths) - {""}) >= len(images) / 2 and len(table.columns) > 1
    } or {
        f"To learn {quoted(labels, 4)} from the file names": request.command(label_pattern=pattern)
        for pattern, labels in likely_patterns(images).items()
    }
    lack = f"only one class, '{classes[0].name}'" if classes else "images, but no class folders"
    if commands:
        raise choose(f"{parent.path} has {lack}.", commands)
    if cause or not classes:
        raise ImagerecError(f"{parent.path} has {lack}.", *([cause] if cause else LAYOUT))


def _refuse_beside_table(arrangement: Arrangement, parent: Folder, classes: list[Folder]) -> None:
    """A table that gives the images of one folder different labels shows that it is no class."""
    request, sizes = arrangement.request, {one.name: len(one.images()) for one in classes}
    for nearby in nearby_tables(arrangement, parent, min(sizes.values()) / 2):
        folder_of = {path: folder.name for folder in classes for path in folder.images()}
        counts = Counter(map(folder_of.get, set(nearby.paths)))
        labelled = [name for name, size in sizes.items() if counts[name] >= size / 2]
        folders = [folder_of.get(path, "") for path in nearby.paths]
        if not labelled or nearby.agrees_with(folders) or not nearby.differs_within(folders):
            continue
        file = nearby.table.name
        command = request.command(labels=file)
        if len(labelled) == 1 or _are_heaps(list(sizes)):
            as_classes = request.command(train_folder=arrangement.name_of(parent))
            raise choose(
                f"{file} labels the images in {some_of(labelled, 4)},"
                f" so the folders of {parent.path} may not be classes.",
                {"To take the labels from it": command, "If they are classes": as_classes},
            )
        request.note(f"Reading the folders as classes. For the labels in {file}: {command}")


def _are_heaps(names: list[str]) -> bool:
    """Do the names show that images were only shared out, as in scan_images_part_1 and _2?"""
    if is_numbered(names):
        return "images" in names[0].lower()
    return any(map(is_packaging, names))
