"""`imagerec check`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import Console, emit
from imagerec.cli.settings import setting_flags
from imagerec.errors import counted, some_of
from imagerec.report.text import printable, table
from imagerec.settings.declarations import LAYOUT_SETTINGS

if TYPE_CHECKING:
    from imagerec.report.audit import Audit, Copies

LISTED = 10


@click.command("check")
@click.argument("data")
@options.labels
@options.config
@setting_flags("model", "weights", "size", "group", "seed", *LAYOUT_SETTINGS)
@click.option(
    "--checkpoint",
    metavar="FILE",
    help="Read the data as for this model.  [default: model.npz, if it exists]",
)
@options.report
@options.threads
@options.caching
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Audit DATA for unreadable, odd, blank, copied, leaked and mislabelled images.

    It never changes the data. Labels are judged by cross-validation with --model.

    \b
    Example:
      imagerec check data/ --report audit.html
    """
    with Console() as console:
        audit = imagerec.check(monitor=console, **arguments)
    emit(json.dumps(_as_object(audit)) if as_json else _as_text(audit))


def _as_object(audit: Audit) -> dict[str, object]:
    lists = ("duplicates", "leaks", "conflicts", "suspects")
    named = {name: [item._asdict() for item in getattr(audit, name)] for name in lists}
    return {"images": audit.images} | vars(audit) | named


def _as_text(audit: Audit) -> str:
    def joined(sets: list[Copies]) -> list[str]:
        return [
            f"{'identical' if one.exact else 'similar'}: {some_of(one.paths, 4)}" for one in sets
        ]

    findings = {
        "Unreadable files": [f"{path}: {cause}" for path, cause in audit.unreadable.items()],
        "Odd sizes": [f"{path}: {w}×{h}" for path, (w, h) in audit.odd_sizes.items()],
        "Blank images": audit.blank,
        "Sets of copies": joined(audit.duplicates),
        "Leaks between splits": joined(audit.leaks),
        "Copies with different labels": joined(audit.conflicts),
        "Likely wrong labels": [
            f"{one.path}: {one.label}, but looks like {one.predicted} ({one.probability:.1%})"
            for one in audit.suspects
        ],
    }
    width, height = audit.usual_size
    if not audit.has_good_judge:
        del findings["Likely wrong labels"]
    lines = [audit.suspects_basis, ""]
    lines += [f"{counted(audit.images, 'readable image')}, usually {width}×{height} pixels.", ""]
    lines += [table(audit.count_table.rows), ""]
    for title, found in findings.items():
        lines.append(f"{title}: {len(found):,}" if found else f"{title}: none")
        lines += [f"  {printable(line)}" for line in found[:LISTED]]
        lines += [f"  and {len(found) - LISTED:,} more; --json lists all"] if found[LISTED:] else []
    return "\n".join(lines)
