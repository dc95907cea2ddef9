import os
from pathlib import Path

import pytest

from imagerec.runtime import files


def test_reading_a_file():
    Path("a.csv").write_bytes(b"path,label")
    with files.reading("a.csv") as file:
        assert file.read() == b"path,label"


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_pipe_is_read_only_if_it_has_a_writer(monkeypatch):
    monkeypatch.setattr(files, "WRITER_SECONDS", 0.02)
    os.mkfifo("pipe")
    with pytest.raises(OSError, match="nothing wrote"), files.reading("pipe"):
        pass
    reader, writer = os.pipe()
    os.write(writer, b"lr = 0.1")
    os.close(writer)
    with files.reading(f"/dev/fd/{reader}") as file:
        assert file.read() == b"lr = 0.1"
    os.close(reader)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Needs named pipes.")
@pytest.mark.parametrize("option", ["--init", "--baseline", "--labels", "--config"])
def test_no_option_waits_for_ever_on_a_pipe(project, run, monkeypatch, option):
    monkeypatch.setattr(files, "WRITER_SECONDS", 0.01)
    os.mkfifo("pipe")
    assert "nothing wrote to" in run("train", "data", option, "pipe", status=1).stderr
