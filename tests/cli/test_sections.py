import re
import subprocess
import sys

import click
import pytest

from imagerec.cli.main import cli
from imagerec.settings.declarations import SECTIONS


@pytest.mark.parametrize("name", ["train", "pretrain"])
def test_every_option_is_listed_once_under_a_heading(name, run):
    grouped, _, others = run(name, "--help").stdout.partition("Other options:")
    headings = re.findall(r"(?m)^(\w.*):$", grouped)
    assert headings == [section for section in SECTIONS if section in headings]
    assert headings[0] == "Common options"
    options = [one for one in cli.get_command(None, name).params if isinstance(one, click.Option)]
    assert sorted(re.findall(r"(?m)^  (--\S+)", grouped)) == sorted(o.opts[0] for o in options)
    assert others.split()[:2] == ["-h,", "--help"]


def test_only_the_help_imports_cloup():
    script = "import sys, imagerec.cli.train; sys.exit('cloup' in sys.modules)"
    assert subprocess.call([sys.executable, "-c", script]) == 0
