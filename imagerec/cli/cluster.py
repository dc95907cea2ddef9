"""`imagerec cluster`."""

import json
from typing import Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, Console, emit, say
from imagerec.cli.settings import setting_flags
from imagerec.errors import command_line, counted, printable
from imagerec.settings.declarations import AUTO, PRETRAINED


@click.command("cluster")
@click.argument("folder")
@click.option("--into", metavar="DIR", help="Copy the images to a folder for each cluster.")
@click.option("--link", is_flag=True, help="With --into, make links instead of copies.")
@click.option("--clusters", metavar="K", help="How many clusters.  [default: adapts]")
@click.option(
    "--model",
    default=AUTO,
    show_default=True,
    metavar="NAME",
    help=f"What to compare: pixels, or the features of {', '.join(PRETRAINED)}.",
)
@setting_flags("weights", "size")
@click.option("--seed", default="0", metavar="N", show_default=True, help="Seeds the clusters.")
@options.report
@options.threads
@options.caching
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each image.")
@click.pass_context
def command(context: click.Context, /, as_json: bool, **arguments: Any) -> None:
    """Put look-alike images from FOLDER in folders, for you to name and train on.

    It never changes FOLDER. The page DIR/clusters.html shows each cluster's most and least typical
    images. Without --into, it lists each image's cluster.

    \b
    Example:
      imagerec cluster photos/ --into groups/
    """
    with Console() as console:
        result = imagerec.cluster(monitor=console, **arguments)
    rows = sorted((path, name) for name, paths in result.clusters.items() for path in paths)
    if as_json:
        records = [{"path": path, "cluster": name, "error": None} for path, name in rows]
        records += [{"path": p, "cluster": None, "error": e} for p, e in result.unreadable.items()]
        emit("\n".join(map(json.dumps, records)))
    elif not arguments["into"]:
        emit("\n".join(f"{printable(path)}\t{name}" for path, name in rows))

    basis = "their pixels" if result.model == "pixels" else f"the features of {result.model}"
    found = counted(len(result.clusters), "cluster")
    say(f"Found {found} among {counted(len(rows), 'image')}, by {basis}.")
    if into := arguments["into"]:
        train = command_line(["imagerec", "train", into])
        say(f"Rename or merge the folders in {into} to make classes, and then run: {train}")
    context.exit(FAILED if result.unreadable else 0)
