"""Writes the HTML pages, with thumbnails of the files that they name."""

import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.preview import preview
from imagerec.errors import SettingsError
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import AUDIT_PAGE, EVALUATION_PAGE, Purpose
from imagerec.report.audit import Audit
from imagerec.report.evaluation import Evaluation
from imagerec.runtime.backend import Array
from imagerec.runtime.extras import require
from imagerec.runtime.files import PathLike, write_text
from imagerec.runtime.monitor import Monitor

THUMBNAIL_SIDE = 192
DETAILED_SIDE = 896  # For images whose label the reader must judge.


def page_path(
    report: PathLike | None,
    purpose: Purpose,
    images: bool,
    overwrite: bool,
    data: PathLike,
    classes: Collection[str] = (),
) -> Path | None:
    """Check, before the work starts, that the page can be written."""
    if not report:
        if not images:
            raise SettingsError("--no-images goes with --report FILE.html.")
        return None
    require("report", "--report")
    return output_path(report, purpose, "--report", overwrite, [data], classes)


def write_evaluation_page(
    path: PathLike, result: Evaluation, model: Checkpoint, images: bool, monitor: Monitor
) -> None:
    from imagerec.report import figures, tables

    context = {"result": result, "model": model, "mark": EVALUATION_PAGE.mark}
    context |= {"figures": figures, "tables": tables}
    write_page(
        path, "evaluation", result.root, model.preprocessing if images else None, monitor, context
    )


def write_audit_page(
    path: PathLike, audit: Audit, data: PathLike, rules: Preprocessing | None, monitor: Monitor
) -> None:
    write_page(path, "audit", data, rules, monitor, {"audit": audit, "mark": AUDIT_PAGE.mark})


def write_page(
    path: PathLike,
    template: str,
    root: PathLike,
    rules: Preprocessing | None,
    monitor: Monitor,
    context: dict[str, Any],
) -> None:
    """Without `rules` for reading them, the page shows no images."""
    from imagerec.report.html import render

    def thumbnail(relative: str, is_detailed: bool) -> Array | None:
        side = DETAILED_SIDE if is_detailed else THUMBNAIL_SIDE
        with suppress(Unreadable):  # The file went away after it was scored.
            return preview(os.path.join(root, relative), rules, side) if rules else None
        return None

    name = os.path.basename(os.path.abspath(root))
    write_text(path, render(template, thumbnail, data_name=name, **context))
    privacy = ", which embeds images from the data; --no-images leaves them out" if rules else ""
    monitor.note(f"Wrote {path}{privacy}.")
