"""Labels from a table."""

import os

from imagerec.data.sources.headers import heading as heading
from imagerec.data.sources.layout import choose
from imagerec.data.sources.left_out import Exclusions, dicom_files, explain_emptiness, note_archives
from imagerec.data.sources.listing import SPLITS, Listing, Source
from imagerec.data.sources.names import tags_of
from imagerec.data.sources.row_files import Files
from imagerec.data.sources.rows import Row, lines, read_rows
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.runtime.limits import MAX_UNREADABLE_SHARE


class TableSource(Source):
    """A few rows may name no file. They stay in the listing, and are reported as unreadable."""

    def __init__(self, tables: list[str], exclusions: Exclusions) -> None:
        self.request, top = exclusions.request, exclusions.top
        self.root, self.note, self.files = top.path, self.request.note, Files(top, self.request)
        if not self.files.images:
            raise ImagerecError(explain_emptiness(top) or f"{self.root} holds no images.")
        self.read = read_rows(tables, self.files.finder, self.request)
        self.name = self.read.table.name
        self.columns = {
            heading(title): cells for title, cells in reversed(self.read.table.columns.items())
        }
        rows = self._one_for_each_file(self._with_files(self.read.rows))

        self.splits: dict[str, Listing] = {}
        for split in SPLITS:
            if not (some := [row for row in rows if row.split == split]):
                continue
            if split == "train" or any(row.names for row in some):
                self.splits[split] = self._listing(split, some)
            else:
                self.note(f"Leaving out the {split} split, in which no image has a tag.")
        if self.unlisted:
            images = f"{counted(len(self.unlisted), 'image')} with no label in {self.name}"
            self.note(f"Leaving out {images}: {some_of(self.unlisted, 3)}.")
        note_archives([top], self.note)
        exclusions.report()

    def listing(self, split: str) -> Listing:
        listing, missing = self.splits[split], [row for row in self.missing if row.split == split]
        if len(missing) > max(1, MAX_UNREADABLE_SHARE * len(listing.paths)):
            raise self._no_files(missing, len(listing.paths))
        return listing

    def _with_files(self, rows: list[Row]) -> list[Row]:
        self.files.assign(rows)
        found = {row.path for row in rows}
        self.unlisted = [path for path in self.files.images if path not in found]
        if found == {""}:
            raise self._no_files(rows, len(rows))
        if strays := self.files.strays(rows):
            about = (
                f"that are not about images of {self.root}: {lines([row.place for row in strays])}"
            )
            self.note(f"Leaving out the rows of {self.name} {about}.")
        dropped = {row.number for row in strays}
        self.missing = [row for row in rows if not row.path and row.number not in dropped]
        for row in self.missing:
            self.files.assign_missing(row)
        dicom = dicom_files([row.path for row in rows], self.note)
        return [row for row in rows if row.path and row.path not in dicom]

    def _one_for_each_file(self, rows: list[Row]) -> list[Row]:
        """Spell all names as classes. Rows on one file must agree, but they may add tags."""
        spelled = tags_of([row.names for row in rows], self.request.known_classes, self.request)
        groups = self.columns.get("group", [""] * len(self.read.rows))
        firsts: dict[str, Row] = {}
        conflicts, could_be_tags = [], True
        for row, names in zip(rows, spelled, strict=True):
            row.names = list(names)
            if (first := firsts.setdefault(row.path, row)) is row:
                continue
            is_alike = (first.split, groups[first.number]) == (row.split, groups[row.number])
            if is_alike and (self.read.have_tags or first.names == row.names):
                first.names = sorted({*first.names, *row.names})
            else:
                conflicts.append(f"{row.cell} (lines {first.place.line} and {row.place.line})")
                could_be_tags &= is_alike
        if conflicts:
            as_tags = {"If an image may have several tags": self.request.command(multi_label=True)}
            problem = f"Rows of {self.name} disagree on {some_of(conflicts, 4)}. Keep one each."
            raise choose(problem, as_tags if could_be_tags else {})
        return list(firsts.values())

    def _listing(self, split: str, rows: list[Row]) -> Listing:
        listing = Listing(self.root, split, [row.path for row in rows])
        if self.read.have_tags:
            listing.set_tags([tuple(row.names) for row in rows])
        else:
            listing.labels = [row.names[0] for row in rows]
        for name, cells in self.columns.items():
            listing.columns[name] = [cells[row.number] for row in rows]
        cells, splits = [row.cell for row in rows], [split] * len(rows)
        listing.columns |= {"path": cells, "label": list(listing.labels), "split": splits}
        return listing

    def _no_files(self, rows: list[Row], total: int) -> ImagerecError:
        example = os.path.relpath((self.unlisted or self.files.images)[0], self.root)
        return ImagerecError(
            f"{len(rows):,} of {counted(total, 'row')} name no image in {self.root}.",
            f"  The column '{self.read.path_title}', on {rows[0].place}, has: {rows[0].cell}",
            f"  A file in {self.root} is called: {example}",
            "Check the data folder and these rows, or name another column with --path-column.",
        )
