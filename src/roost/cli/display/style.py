"""Symbols, colours and units."""

import os
import time
from collections.abc import Container, Sequence
from typing import TextIO

from roost.ansi import printable

SYMBOLS = {
    "success": "✓",
    "failure": "✗",
    "cancelled": "⊘",
    "skipped": "-",
    "pending": "·",
    "queued": "○",
    "running": "●",
    "interrupted": "!",
}
COLOURS = {
    "success": "green",
    "failure": "red",
    "cancelled": "yellow",
    "interrupted": "yellow",
    "running": "cyan",
    "queued": "blue",
    "skipped": "dim",
    "pending": "dim",
}
_CODES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "cyan": 36}


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


class Pen:
    """Writes lines to a stream, in colour if it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._colours = is_terminal(stream) and not os.environ.get("NO_COLOR")

    def paint(self, text: str, colour: str) -> str:
        return f"\x1b[{_CODES[colour]}m{text}\x1b[0m" if self._colours and text else text

    def symbol(self, status: str) -> str:
        return self.paint(SYMBOLS[status], COLOURS[status])

    def line(self, text: str = "") -> None:
        print(text, file=self._stream)

    def indented(self, text: str, depth: int, colour: str = "") -> None:
        for line in printable(text).splitlines():
            self.line(" " * depth + (self.paint(line, colour) if colour else line))


def table_lines(rows: Sequence[Sequence[str]], figures: Container[int]) -> list[str]:
    """The rows in aligned columns. Those at the places `figures` are flush right."""
    from rich.cells import cell_len

    cells = [[" ".join(printable(text).split()) or "-" for text in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def align(column: int, text: str) -> str:
        space = " " * (widths[column] - cell_len(text))
        return space + text if column in figures else text + space

    return ["  ".join(align(*cell) for cell in enumerate(row)).rstrip() for row in cells]


def duration(start: float | None, end: float | None) -> str:
    """The time from `start` to `end`, or until now. Empty for what has not started."""
    return "" if start is None else time_span(max(0.0, (end or time.time()) - start))


def time_span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if not minutes:
        return f"{seconds:.1f}s"
    return f"{minutes}m {rest:02}s" if minutes < 60 else f"{minutes // 60}h {minutes % 60:02}m"
