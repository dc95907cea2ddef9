"""`imagerec cache`."""

from pathlib import Path

import click

from imagerec.cli import options
from imagerec.cli.console import emit
from imagerec.data.cache import Cache, default_folder
from imagerec.report.text import printable


@click.group("cache")
def command() -> None:
    """Show or empty the cache of decoded images.

    \b
    Example:
      imagerec cache info
    """


@command.command()
@options.cache_dir
def info(cache_dir: str | None) -> None:
    """Print the cache's folder and size."""
    emit(_summary(_open(cache_dir)))


@command.command()
@options.cache_dir
def clear(cache_dir: str | None) -> None:
    """Delete every entry that no run is using."""
    cache = _open(cache_dir)
    cache.evict(0)
    emit(_summary(cache))


def _open(folder: str | None) -> Cache:
    return Cache(Path(folder) if folder else default_folder())


def _summary(cache: Cache) -> str:
    sizes = cache.entries().values()
    entries = f"{len(sizes)} {'entry' if len(sizes) == 1 else 'entries'}"
    return f"{printable(str(cache.folder))}: {entries}, {sum(sizes) / 1e6:,.1f} MB"
