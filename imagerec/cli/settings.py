"""Flags for the declared settings. Values stay text here: the API checks them all alike."""

from typing import Any

import click

from imagerec.cli.options import Decorator
from imagerec.settings.declarations import DECLARED
from imagerec.settings.kinds import LAYERS, SWITCH, TEXTS, flag


def setting_flags(*names: str) -> Decorator:
    def decorate(command: Any) -> Any:
        for name in reversed(names):
            declared = DECLARED[name]
            kind, text = declared.metadata["kind"], declared.metadata["help"]
            if declared.metadata["adapts"]:
                text += "  [default: adapts]"
            elif kind is SWITCH:
                text += f"  [default: {'on' if declared.default else 'off'}]"
            elif declared.default not in (None, ()):
                text += f"  [default: {declared.default}]"
            if kind is SWITCH:
                click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)(command)
            elif kind is TEXTS:
                repeated: dict[str, Any] = {
                    "multiple": True,
                    "callback": lambda _, __, values: values or None,
                }
                click.option(flag(name), metavar=kind.metavar, help=text, **repeated)(command)
            elif kind is not LAYERS:
                click.option(flag(name), metavar=kind.metavar, help=text)(command)
        return command

    return decorate
