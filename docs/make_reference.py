"""Print docs/reference.md from the commands' own help."""

import click

from imagerec.cli.main import cli
from imagerec.settings.declarations import DECLARED
from imagerec.settings.presets import presets

INTRODUCTION = """\
# Reference

`make reference` writes this page from the code.

Results go to standard output, and all else to standard error.

| Exit status | Meaning |
|---|---|
| 0 | Done |
| 1 | Bad input or a failed run |
| 2 | Wrong usage |
| 3 | A gate was missed |
| 130 | Interrupted by Ctrl-C or SIGTERM |

## Shell completion

The Tab key can complete commands, options and paths. To switch that on, add two lines to your
shell's start-up file. The first line completes commands and options, and the second adds paths.

For bash 4.4 or later, in `~/.bashrc`:

```bash
eval "$(_IMAGEREC_COMPLETE=bash_source imagerec)"
compopt -o default imagerec
```

For zsh, in `~/.zshrc` after `compinit`:

```zsh
eval "$(_IMAGEREC_COMPLETE=zsh_source imagerec)"
compdef '_imagerec_completion; ((compstate[nmatches])) || _files' imagerec
```

For fish, in `~/.config/fish/completions/imagerec.fish`:

```fish
_IMAGEREC_COMPLETE=fish_source imagerec | source
complete --command imagerec --force-files
```
"""


def print_command(command: click.Command, name: str) -> None:
    context = click.Context(command, info_name=name, terminal_width=100, max_content_width=100)
    print(f"## {name}\n\n```text\n{command.get_help(context)}\n```\n")
    for subname, subcommand in getattr(command, "commands", {}).items():
        print_command(subcommand, f"{name} {subname}")


def print_settings() -> None:
    print("## Settings\n\nEach is a TOML key, a keyword of `imagerec.train`, and a flag above.\n")
    print("| Key | Values | Models |\n|---|---|---|")
    for name, declared in DECLARED.items():
        models = ", ".join(declared.metadata["models"]) or "all"
        print(f"| `{name}` | {declared.metadata['kind'].limits} | {models} |")
    print("\n## Presets\n\n| `--config` | Purpose |\n|---|---|")
    for name, file in presets().items():
        print(f"| `{name}` | {file.read_text().splitlines()[0].removeprefix('# ')} |")


print(INTRODUCTION)
for name in cli.list_commands(click.Context(cli)):
    print_command(cli.get_command(click.Context(cli), name), f"imagerec {name}")
print_settings()
