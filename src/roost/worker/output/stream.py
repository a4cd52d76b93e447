"""Takes a process's output to the log in blocks, and picks out the lines that mean something."""

import os
import re
from collections.abc import Callable

from msgspec import Struct

from roost.worker.output.matchers import Matcher, Matching, searched_part
from roost.worker.output.recorder import LEVELS, StepLog

_MAYBE_COMMAND = re.compile(rb"^[ \t]*::|##\[", re.MULTILINE)
# With `set -x`, a shell shows the command that adds a mask before it runs it.
_TRACED_MASK = rb"(?m)^(\++ (?:echo|printf) .*?::add-mask::).+"
_LONGEST_HELD_LINE = 1024 * 1024
_LONGEST_COMMAND = 16 * 1024 * 1024


class OutputStream(Struct):
    """One pipe's way to the log. It holds back an unfinished line, which may be half a secret."""

    log: StepLog
    handle: Callable[[bytes], bool]  # acts on a line, and says whether it was a workflow command
    matchers: dict[str, Matcher]
    workspace: str
    _matching: dict[Matcher, Matching] = {}
    _held: bytearray = bytearray()
    _after_return: bool = False
    _inside_long_line: bool = False

    def feed(self, chunk: bytes) -> None:
        if self._after_return:
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if end := chunk.rfind(b"\n") + 1:
            block = bytes(self._held) + chunk[:end]
            self._held = bytearray(chunk[end:])
            self._take_lines(block)
            return
        self._held += chunk
        is_command = not self._inside_long_line and self._held[:64].lstrip().startswith(b"::")
        limit = _LONGEST_COMMAND if is_command else _LONGEST_HELD_LINE
        if len(self._held) > limit + 2 * self.log.masker.longest:
            self._release_part_of_line()

    def close(self) -> None:
        if self._held or self._inside_long_line:
            self._after_return = False
            self.feed(b"\n")

    def _release_part_of_line(self) -> None:
        masker, held = self.log.masker, bytes(self._held)
        cut = max(0, len(held) - masker.longest)
        cut = next((start or end for start, end in masker.ranges(held) if start < cut < end), cut)
        self.log.write(held[:cut])
        del self._held[:cut]
        self._inside_long_line = True

    def _take_lines(self, block: bytes) -> None:
        done = 0
        if self._inside_long_line:
            done, self._inside_long_line = block.index(b"\n") + 1, False
            self.log.write(block[:done])
        position = done if _has(block, b"::") or _has(block, b"##[") else len(block)
        if b"::add-mask::" in block[position:]:
            block = block[:done] + re.sub(_TRACED_MASK, rb"\1***", block[done:])
        while match := _MAYBE_COMMAND.search(block, position):
            start = block.rfind(b"\n", 0, match.start()) + 1
            position = block.index(b"\n", match.start()) + 1
            self._take_text(block[done:start])
            handled = self.handle(block[start : position - 1])
            done = position if handled else start
        self._take_text(block[done:])

    def _take_text(self, block: bytes) -> None:
        if not (self.matchers and block):
            self.log.write_output(block)
            return
        newest_first = list(self.matchers.values())[::-1]
        self._matching = {m: self._matching.get(m) or Matching(m) for m in newest_first}
        plain: list[bytes] = []
        # Masked first, since a pattern could capture a mere part of a secret.
        for line in self.log.masker.mask(block).splitlines(keepends=True):
            plain.append(line)
            if problem := self._match(searched_part(line[:-1].decode(errors="replace"))):
                self.log.write_output(b"".join(plain))
                plain.clear()
                self._annotate(problem)
        self.log.write_output(b"".join(plain))

    def _match(self, line: str) -> dict[str, str] | None:
        for matching in self._matching.values():
            if (found := matching.feed(line)) is None:
                continue
            for other in self._matching.values():
                if other is not matching:
                    other.reset()
            if found.get("message", "").strip():
                return found
        return None

    def _annotate(self, problem: dict[str, str]) -> None:
        if level := LEVELS.get(problem["severity"].lower()):
            if file := problem.get("file", ""):
                start = os.path.dirname(problem["frompath"])
                file = os.path.normpath(os.path.join(self.workspace, start, file))
                file = file.removeprefix(f"{self.workspace}/")
            line, column = (whole_number(problem.get(key)) for key in ("line", "column"))
            title = problem.get("code", "")
            self.log.note(level, problem["message"], title, file, line, column)


def _has(block: bytes, mark: bytes) -> bool:
    return mark[0] in block and mark in block  # One byte is found many times faster than two.


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 10 else None
