"""Reads any line of a log that may be huge and still growing, without holding it in memory."""

import math
import os
import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct
from msgspec.structs import replace

from roost.ansi import last_update, printable, with_returns
from roost.server.readers.log_style import Style
from roost.store.line_times import read_stamps, time_at
from roost.store.logs import LogFollower

MAX_LINE_BYTES = 8192  # The rest of a line is only in the download.
MAX_GROUPS = 5000  # Later ones are shown open.
_BLOCK = 64 * 1024
_LONGEST_HELD = 1024 * 1024  # A longer line is searched in parts.
_GROUP_MARK = re.compile(rb"\n##\[(end)?group\]")
_OVERLAP = 64  # No mark or style that two blocks share is longer.
_MARK = re.compile(rb"##\[(group|endgroup|error|warning|notice|debug|command)\]")
_MARKED_LINE = re.compile(b"(?m)^" + _MARK.pattern)
_LABELLED = (b"error", b"warning", b"notice", b"debug")  # as in log-drawing.js


class Line(Struct, frozen=True, omit_defaults=True):
    number: int
    text: str  # with its ANSI escapes
    mark: str = ""
    cut: int = 0  # how many bytes were left off
    time: float | None = None
    style: str = ""  # the escape for the colours that earlier text has left in force


class Group(Struct, frozen=True):
    start: int  # the line of its title
    end: int  # its last line
    closed: bool  # whether that line is the `endgroup` mark


class Outline(Struct, frozen=True):
    size: int
    lines: int
    groups: list[Group]


class LogFile:
    """An index of a log: the number of line ends, and the style, before each block.

    Lines count from 1. A progress bar is one line, whose text is its last update.

    With `wait`, it ends before bytes that have yet to arrive.
    """

    def __init__(self, path: Path, wait: bool = False) -> None:
        self._path, self._wait = path, wait
        self._follower = LogFollower(path, _BLOCK)
        self._lock = threading.Lock()
        self._offsets = [0]
        self._ends_before = [0]
        self._styles = [Style()]
        self._tail = b"\n"
        self._groups: list[Group] = []
        self._open_group: int | None = None

    def outline(self) -> Outline:
        with self._lock:
            for block in self._follower.blocks(self._wait):
                self._take(with_returns(block, self._tail))
            lines = self._ends_before[-1] + (not self._tail.endswith(b"\n"))
            unclosed = [Group(self._open_group, lines, False)] if self._open_group else []
            return Outline(self._offsets[-1], lines, self._groups + unclosed)

    def _take(self, block: bytes) -> None:
        text, carried = self._tail + block, len(self._tail)
        for mark in _GROUP_MARK.finditer(text):
            if len(self._groups) >= MAX_GROUPS:
                self._open_group = None
                break
            if mark.end() > carried:
                line = self._ends_before[-1] + text.count(b"\n", carried, mark.end()) + 1
                self._note_mark(line, closes=bool(mark[1]))
        self._tail = text[-_OVERLAP:]
        self._styles.append(self._styles[-1].after(text))
        self._offsets.append(self._offsets[-1] + len(block))
        self._ends_before.append(self._ends_before[-1] + block.count(b"\n"))

    def _note_mark(self, line: int, closes: bool) -> None:
        """Open or close a group. As on GitHub, groups do not nest: a new one ends the last."""
        if self._open_group:
            self._groups.append(Group(self._open_group, line if closes else line - 1, closes))
        self._open_group = None if closes else line

    def lines(self, start: int, count: int, enough: float = math.inf) -> list[Line]:
        """Up to `count` lines, and fewer once they have `enough` bytes."""
        outline, found, offsets = self.outline(), [], []
        if start > outline.lines:
            return []
        with open(self._path, "rb", buffering=0) as file:
            at = self._start_of(file, start)
            style = self._style_at(file, at)
            for number in range(start, min(start + count, outline.lines + 1)):
                head = _read(file, at, min(at + MAX_LINE_BYTES + 1, outline.size))
                content, is_ended, _ = head.partition(b"\n")
                end = at + len(content)
                if not is_ended and end < outline.size:
                    end = self._end_of(file, number, outline)
                    at, content = _shown_part_of_long_line(file, at, end, content)
                    style = self._style_at(file, at)
                else:
                    hidden = _hidden_bytes(content)
                    style = style.after(content[:hidden])
                    at, content = at + hidden, content[hidden:]
                found.append(_line(number, content, end - at - len(content), style))
                offsets.append(at)
                style = self._style_at(file, end) if found[-1].cut else style.after(content)
                at = end + 1
                if (enough := enough - len(content)) <= 0:
                    break
        stamps = read_stamps(self._path, offsets[0], offsets[-1] + 1) if found else []
        return [
            replace(line, time=time_at(stamps, at)) for line, at in zip(found, offsets, strict=True)
        ]

    def _start_of(self, file: BinaryIO, line: int) -> int:
        if line == 1:
            return 0
        block = bisect_left(self._ends_before, line - 1) - 1
        content = _read(file, *self._offsets[block : block + 2])
        rest = content.split(b"\n", line - 1 - self._ends_before[block])[-1]
        return self._offsets[block] + len(content) - len(rest)

    def _end_of(self, file: BinaryIO, line: int, outline: Outline) -> int:
        if line > self._ends_before[-1]:
            return outline.size
        return min(self._start_of(file, line + 1) - 1, outline.size)

    def _style_at(self, file: BinaryIO, offset: int) -> Style:
        block = bisect_right(self._offsets, offset) - 1
        start = max(0, self._offsets[block] - _OVERLAP)
        return self._styles[block].after(_read(file, start, offset))

    def shown(self, start: int = 1, end: int | None = None) -> Iterator[str]:
        """The text that the page shows of these lines, in blocks. Long lines are not cut."""
        outline = self.outline()
        last = min(end or outline.lines, outline.lines)
        if start > last:
            return
        with open(self._path, "rb", buffering=0) as file:
            at, stop, held = self._start_of(file, start), self._end_of(file, last, outline), b""
            for offset in range(at, stop, _BLOCK):
                block = held + _read(file, offset, min(offset + _BLOCK, stop))
                cut = block.rfind(b"\n") + 1
                block, held = block[:cut], block[cut:]
                held = held[_hidden_bytes(held) :]
                if len(held) > _LONGEST_HELD:
                    block, held = block + held, b""
                yield _shown_text(block)
            yield _shown_text(held + b"\n")

    def search(self, query: str, start: int = 1) -> Iterator[int]:
        """The lines from `start` on whose shown text holds `query`, in any case."""
        query, line, reported = query.casefold(), start, 0
        for block in self.shown(start):
            text, position = block.casefold(), 0
            while (hit := text.find(query, position)) >= 0:
                line += text.count("\n", position, hit)
                if line > reported:
                    yield (reported := line)
                position = text.find("\n", hit)
                if position < 0:
                    position = len(text)
            line += text.count("\n", position)


def _read(file: BinaryIO, start: int, end: int) -> bytes:
    before = min(start, _OVERLAP)
    return with_returns(os.pread(file.fileno(), end - start + before, start - before))[before:]


def _hidden_bytes(line: bytes) -> int:
    """How much of a line's start has been written over. A command's message is no progress bar."""
    return last_update(line) if b"\r" in line and not _MARK.match(line) else 0


def _shown_part_of_long_line(
    file: BinaryIO, start: int, end: int, head: bytes
) -> tuple[int, bytes]:
    """The offset and the bytes of the line's last update, or else of its start."""
    if not _MARK.match(head):
        tail = _read(file, max(start, end - 8 * MAX_LINE_BYTES), end)
        if hidden := last_update(tail):
            return end - len(tail) + hidden, tail[hidden : hidden + MAX_LINE_BYTES]
    return start, head[:MAX_LINE_BYTES]


def _line(number: int, content: bytes, cut: int, style: Style) -> Line:
    if mark := _MARK.match(content):  # It has a colour of its own.
        return Line(number, content[mark.end() :].decode(errors="replace"), mark[1].decode(), cut)
    return Line(number, content.decode(errors="replace"), cut=cut, style=style.escape())


def _shown_text(block: bytes) -> str:
    if b"\r" in block:
        block = b"\n".join(line[_hidden_bytes(line) :] for line in block.split(b"\n"))
    if b"##[" in block:
        block = _MARKED_LINE.sub(_label, block)
    return printable(block.decode(errors="replace"))


def _label(mark: re.Match[bytes]) -> bytes:
    return mark[1].capitalize() + b": " if mark[1] in _LABELLED else b""


@lru_cache(maxsize=2048)
def log_file(path: Path) -> LogFile:
    return LogFile(path, wait=True)
