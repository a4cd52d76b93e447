"""Takes a terminal's escape sequences out of text."""

import re

# A control sequence such as a colour, an operating system command such as a link, or a short one.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")


def without_escapes(text: str) -> str:
    return _ESCAPE.sub("", text)


def printable(text: str) -> str:
    """The text without escape sequences, and with no control characters but tabs and newlines."""
    return _CONTROL.sub("", without_escapes(text))
