"""An evaluation as a summary for a CI job's page."""

import re
from typing import TYPE_CHECKING

from imagerec.errors import counted, printable
from imagerec.report import tables

if TYPE_CHECKING:
    from imagerec.report.evaluation import Evaluation

MOST_LINES = 30  # Of classes, and of missed gates.


def markdown(result: Evaluation) -> str:
    (title, value, note), *others = tables.headline(result.scores)
    verdict = result.verdict
    parts = [f"### {title} {value} ({note})", result.scope]
    parts.append("\n".join(f"- {title}: {value} ({note})" for title, value, note in others))
    if result.familiarity:
        parts.append(result.familiarity.sentence)
    parts += [f"**Gate missed:** {_literal(one)}" for one in verdict.missed[:MOST_LINES]]
    parts += [f"**Gate passed:** {_literal(one)}" for one in verdict.passed]
    if verdict.comparison:
        parts.append(f"**Baseline:** {_literal(verdict.comparison.sentence)}")
    parts += [f"**Note:** {_literal(one)}" for one in result.remarks]
    if result.unreadable:
        parts.append(f"**Left out:** {counted(len(result.unreadable), 'unreadable file')}.")
    title, (header, *rows), left = tables.class_table(result.scores, MOST_LINES)
    rule = [":--"] * left + ["--:"] * (len(header) - left)
    lines = [header, rule, *(map(_literal, row) for row in rows)]
    parts += [f"#### {title}", "\n".join(f"| {' | '.join(cells)} |" for cells in lines)]
    return "\n\n".join(parts)


def _literal(text: str) -> str:
    """Escape what Markdown would read as markup, links or mentions."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@:!]", r"\\\g<0>", printable(text))
