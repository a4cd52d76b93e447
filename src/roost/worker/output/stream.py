"""Takes a process's output to the log in blocks, and picks out the lines that mean something."""

import os
import re
from collections.abc import Callable

from msgspec import Struct

from roost.worker.output.matchers import Matcher, Matching, searched_part
from roost.worker.output.recorder import LEVELS, StepLog

_MAYBE_COMMAND = re.compile(rb"^[ \t]*::|##\[", re.MULTILINE)
# With `set -x`, a shell shows the command that adds a mask before it runs it.
_TRACED_MASK = rb"(?<![^\r\n])(\++ (?:echo|printf) [^\r\n]*?::add-mask::)[^\r\n]+"
_LONGEST_UPDATE = 1024  # that is shown before it has ended
_LONGEST_HELD_LINE = 1024 * 1024
_LONGEST_COMMAND = 16 * 1024 * 1024


class OutputStream(Struct):
    """One pipe's way to the log. It holds back an unfinished line, which may be half a secret.

    As on GitHub, a lone CR ends a line for commands and matchers. The log keeps it as a CR, so that
    the *updates* of a progress bar read as one line. CR LF is stored as LF.
    """

    log: StepLog
    handle: Callable[[bytes], bool]  # acts on a line, and says whether it was a workflow command
    matchers: dict[str, Matcher]
    workspace: str
    _matching: dict[Matcher, Matching] = {}
    _held: bytearray = bytearray()
    _after_return: bool = False
    _inside_long_line: bool = False
    _owes_return: bool = False  # A CR is written with what follows it, unless that is LF.
    _update: bytes = b""  # what this stream last wrote, if it has not ended that line with LF
    _shown: bytes = b""  # the start of the held line, masked, if that is in the log already

    def feed(self, chunk: bytes) -> None:
        if self._after_return and not self._held and chunk.startswith(b"\n"):
            chunk, self._after_return = chunk[1:], False
            if self._owes_return:
                self._owes_return = False
                self._write(b"\n")
        if b"\r" in chunk:
            chunk = chunk.replace(b"\r\n", b"\n")
        if end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1:
            block = bytes(self._held) + chunk[:end]
            self._held, self._after_return = bytearray(chunk[end:]), block.endswith(b"\r")
            self._take_lines(block)
        else:
            self._held += chunk
        is_command = not self._inside_long_line and self._held[:64].lstrip().startswith(b"::")
        limit = _LONGEST_COMMAND if is_command else _LONGEST_HELD_LINE
        if len(self._held) > limit + 2 * self.log.masker.longest:
            self._release_part_of_line()
        elif self._after_return and len(self._held) <= _LONGEST_UPDATE:
            self._show_update(bytes(self._held))

    def close(self) -> None:
        if self._held or self._inside_long_line:
            self.feed(b"\n")
        elif self._update:
            self._owes_return = False
            self._write(b"\n")

    def _show_update(self, held: bytes) -> None:
        """Most bars print CR first, so that their newest update is an unfinished line."""
        may_be_command = b"::" in held or b"##[" in held or held.strip() in (b"", b":")
        if not (may_be_command or self.log.masker.may_end_in_secret(held)):
            self._write(held)
            self._shown = self.log.masker.mask(held)

    def _release_part_of_line(self) -> None:
        masker, held = self.log.masker, bytes(self._held)
        cut = max(0, len(held) - masker.longest)
        cut = next((start or end for start, end in masker.ranges(held) if start < cut < end), cut)
        self._write(held[:cut])
        del self._held[:cut]
        self._inside_long_line, self._after_return = True, False
        self._update, self.log.updater = b"", None  # This is no update, for others to write over.

    def _write(self, printed: bytes) -> None:
        if self._shown:
            printed, self._shown = self.log.masker.mask(printed).removeprefix(self._shown), b""
        data = b"\r" + printed if self._owes_return else printed
        self._owes_return = data.endswith(b"\r")
        if not (data := data.removesuffix(b"\r")):
            return
        line = self._update + data
        if self.log.updater is not self and not data.startswith(b"\r"):
            # This writes over another stream's bar, and draws its own again if that was covered.
            data = b"\r" + line if self.log.updater else line
        self.log.write(data)
        self._update = line[max(line.rfind(b"\n"), line.rfind(b"\r")) + 1 :]
        self.log.updater = None if data.endswith(b"\n") else self

    def _take_lines(self, block: bytes) -> None:
        if self._inside_long_line:
            end, self._inside_long_line = block.replace(b"\r", b"\n").index(b"\n") + 1, False
            self._write(block[:end])
            block = block[end:]
        if not (_has(block, b"::") or _has(block, b"##[")):
            self._take_text(block)
            return
        if b"::add-mask::" in block:
            block = re.sub(_TRACED_MASK, rb"\1***", block)
        lines, done, position = block.replace(b"\r", b"\n"), 0, 0
        while match := _MAYBE_COMMAND.search(lines, position):
            start = lines.rfind(b"\n", 0, match.start()) + 1
            position = lines.index(b"\n", match.start()) + 1
            self._take_text(block[done:start])
            done = start
            if self.handle(block[start : position - 1]):
                done, self._shown = position, b""
        self._take_text(block[done:])

    def _take_text(self, block: bytes) -> None:
        if not (self.matchers and block):
            self._write_lines(block)
            return
        newest_first = list(self.matchers.values())[::-1]
        self._matching = {m: self._matching.get(m) or Matching(m) for m in newest_first}
        plain: list[bytes] = []
        # Masked first, since a pattern could capture a mere part of a secret.
        for line in self.log.masker.mask(block).splitlines(keepends=True):
            plain.append(line)
            if problem := self._match(searched_part(line[:-1].decode(errors="replace"))):
                lines = b"".join(plain)
                self._write(lines)
                self._annotate(problem)
                self.log.read_metrics(lines)
                plain.clear()
        self._write_lines(b"".join(plain))

    def _write_lines(self, lines: bytes) -> None:
        if lines:
            self._write(lines)
            self.log.read_metrics(lines)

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
            self.log.note(level, problem["message"], title, file, line, column, self.log.last_line)


def _has(block: bytes, mark: bytes) -> bool:
    return mark[0] in block and mark in block  # One byte is found many times faster than two.


def whole_number(text: str | None) -> int | None:
    return int(text) if text and text.isascii() and text.isdigit() and len(text) < 10 else None
