import pytest

from roost.ansi import printable, without_escapes


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[01;31m\x1b[Kerror\x1b[m\x1b[K",  # gcc
        "\x1b[38:5:196merror\x1b(B\x1b[m",  # tput
        "\x1b]8;;https://example.com\x1b\\error\x1b]8;;\x07",
        "\x1b[?25lerror\x1b[2 q",
    ],
)
def test_every_kind_of_escape_sequence_goes_whole(text):
    assert without_escapes(text) == printable(text) == "error"


def test_printable_text_keeps_only_tabs_and_newlines_of_the_control_characters():
    assert printable("a\tb\r\n\x07c\x9b\x1b") == "a\tb\nc"
