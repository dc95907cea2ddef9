"""Help that lists a command's options under headings."""

import click

from imagerec.settings.declarations import (
    BACKBONE,
    COMMON,
    DATA,
    DECLARED,
    RUNNING,
    SECTIONS,
    VALIDATION,
)

# The options that are not settings. Any that is missing here is listed last, under "Other options".
_OPTIONS = {
    COMMON: ("out", "overwrite", "config", "resume", "as_json"),
    DATA: ("labels", "unlabelled", "strict"),
    VALIDATION: ("folds", "min_accuracy", "min_class_recall", "baseline"),
    BACKBONE: ("init",),
    RUNNING: ("threads", "comm", "cache", "cache_dir", "cache_limit"),
}


class SectionedCommand(click.Command):
    """Cloup lays out the help. Its import takes over 10 ms, so nothing else waits for it."""

    def get_help(self, ctx: click.Context) -> str:
        import cloup

        section_of = {name: one.metadata["section"] for name, one in DECLARED.items()}
        section_of |= {name: section for section, names in _OPTIONS.items() for name in names}
        groups = {section: cloup.OptionGroup(section) for section in SECTIONS}
        for param in self.params:
            param.group = groups.get(section_of.get(param.name or "", ""))  # type: ignore[attr-defined]
        twin = cloup.Command(self.name, params=self.params, help=self.help)
        twin.option_groups.sort(key=lambda group: SECTIONS.index(group.title))
        context = cloup.Context(
            twin,
            ctx.parent,
            ctx.info_name,
            terminal_width=ctx.terminal_width,
            max_content_width=ctx.max_content_width,
        )
        return twin.get_help(context)
