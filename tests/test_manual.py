"""The README and the tutorial run as they are written, and every link leads somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY
from huggingface_hub.constants import HF_HOME

from imagerec import Monitor
from imagerec.errors import WeightsUnavailable
from imagerec.models.backbones.published import BACKBONES

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").glob("*.md"))]


def commands(page):
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            yield [sys.executable, "-c", block]
        lines = {"sh": block.splitlines(), "console": re.findall(r"(?m)^\$ (.*)", block)}
        yield from (["bash", "-o", "pipefail", "-c", line] for line in lines.get(language, []))


@pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell")
def test_the_commands_run():
    try:
        BACKBONES["dinov2-small"].release.fetch(Monitor())
    except WeightsUnavailable as error:
        pytest.skip(str(error))
    for folder in ("photos", "data", "configs"):
        shutil.copytree(REPOSITORY / folder, folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "HF_HOME": HF_HOME}
    listed = [*commands(PAGES[0]), *commands(REPOSITORY / "docs/tutorial.md")]
    assert len(listed) > 20
    for command in listed:
        done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=120)
        assert done.returncode == 0, f"{command[-1]}\n{done.stderr}"
    assert done.stdout == "banana\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8")) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
        assert not anchor or anchor in anchors, f"{file}#{anchor}"
