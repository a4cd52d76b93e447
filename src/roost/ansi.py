"""Reads output as a terminal would: its escape sequences, and the lines that it draws again."""

import re

# A control sequence such as a colour, an operating system command such as a link, or a short one.
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f]")
_CURSOR_UP = b"\x1b[A"
_MOST_EMPTY_UPDATES = 50  # that are looked behind. A flood of them must not take long.


def without_escapes(text: str) -> str:
    return _ESCAPE.sub("", text)


def printable(text: str) -> str:
    """The text without escape sequences, and with no control characters but tabs and newlines."""
    return _CONTROL.sub("", without_escapes(text))


def with_returns(output: bytes, before: bytes = b"") -> bytes:
    """The output with CR for each LF that only undoes a move up, as a nested progress bar's does.

    `before` is what came just before it.
    """
    before = before[-len(_CURSOR_UP) :]
    if b"\x1b" not in output and b"\x1b" not in before:
        return output
    return (before + output).replace(_CURSOR_UP + b"\n", _CURSOR_UP + b"\r")[len(before) :]


def last_update(line: bytes) -> int:
    """Where the text starts that stays of a line, if each CR starts it again, as in a progress bar.

    That is the last part that has something to print.
    """
    end = len(line)
    for _ in range(_MOST_EMPTY_UPDATES):
        start = line.rfind(b"\r", 0, end)
        if start < 0 or printable(line[start:end].decode(errors="replace")):
            break
        end = start
    return start + 1
