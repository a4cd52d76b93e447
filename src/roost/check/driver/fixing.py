"""Repairs files for `--fix`, or shows the repairs as a patch for `--diff`."""

import codecs
import os
import stat
from difflib import unified_diff
from pathlib import Path

from roost.check.driver.checker import CheckedFile, Checker
from roost.check.engine.repair import repair
from roost.errors import RoostError
from roost.store.files import write_whole
from roost.workflow.source import Source

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def repaired(file: CheckedFile, checker: Checker) -> tuple[bytes, int]:
    """The file's new content, and the number of repairs in it."""
    text, count = repair(file.source, file.problems)
    if not count:
        return file.content, 0
    mark = next((mark for mark in _MARKS if file.content.startswith(mark)), b"")
    content = mark + text.encode(_MARKS.get(mark, "utf-8"))
    before, after = (
        checker.load(file.target, source)[1]
        for source in (file.source, Source.decode(file.source.path, content))
    )
    return (content, count) if len(after) <= len(before) else (file.content, 0)


def write(file: CheckedFile, content: bytes) -> None:
    """Replaces the file atomically, through any symlink, and keeps its mode."""
    path = Path(file.target.path).resolve()
    if not os.access(path, os.W_OK):
        raise RoostError(f"cannot repair {file.shown_path}: it is read-only")
    mode = stat.S_IMODE(path.stat().st_mode)
    write_whole(path, content, mode)
    path.chmod(mode)  # The umask may have narrowed it.


def diff(file: CheckedFile, content: bytes) -> str:
    encoding = "utf-16" if file.content[:2] in _MARKS else "utf-8"
    old, new = (_lines(version.decode(encoding)) for version in (file.content, content))
    lines = unified_diff(old, new, f"a/{file.shown_path}", f"b/{file.shown_path}")
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines
    )


def _lines(text: str) -> list[str]:
    """Splits as git does: only at line feeds."""
    *whole, last = text.split("\n")
    return [f"{line}\n" for line in whole] + ([last] if last else [])
