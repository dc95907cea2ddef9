import os
import re
import subprocess
import sys

import click
import pytest
from helpers import in_subprocess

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


@pytest.mark.parametrize(
    ("typed", "offered"), [("pret", "pretrain"), ("train --val-fr", "--val-fraction")]
)
def test_the_shell_is_offered_commands_and_options_even_in_a_cluster_job(typed, offered):
    shell = {"_IMAGEREC_COMPLETE": "bash_complete", "COMP_WORDS": f"imagerec {typed}"}
    shell |= {"COMP_CWORD": str(len(typed.split())), "SLURM_STEP_NUM_TASKS": "4"}
    assert in_subprocess(env=os.environ | shell, text=True).stdout == f"plain,{offered}\n"
