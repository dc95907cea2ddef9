import pickle
import shlex
import sys

from hypothesis import given
from hypothesis import strategies as st

from imagerec.errors import ImagerecError, command_line, printable

ANY_TEXT = st.text(st.characters(exclude_categories=()) | st.sampled_from("\n\r\x85\udce9\ud800"))


@given(ANY_TEXT)
def test_a_message_has_one_line_of_valid_text_for_each_argument(name):
    error = pickle.loads(pickle.dumps(ImagerecError(f"Cannot read {name}.", "Try again.")))
    assert str(error).encode().decode().splitlines()[1:] == ["Try again."]


def test_undecoded_bytes_are_read_as_utf8_or_spelled_out():
    assert printable("caf\udcc3\udca9 caf\udce9\n") == r"café caf\xe9\n"


def test_commands_are_quoted_for_the_shell_in_use(monkeypatch):
    words = ["imagerec", "R&D", "my photos\\", r"C:\data", "it's"]
    assert shlex.split(command_line(words)) == words
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_line(words) == r'''imagerec "R&D" "my photos\\" C:\data "it's"'''
