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
