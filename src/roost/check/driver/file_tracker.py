"""Reads files while noting what was seen, so that a later run can tell if anything has changed.

An unchanged second run imports little more than this module, so it needs only the standard
library's lightest parts.
"""

import os
import stat
from collections.abc import Callable
from hashlib import sha256
from itertools import islice

MAX_BYTES = 8 * 1024 * 1024  # well over what the loader accepts


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def _read(path: str) -> bytes:
    # A pipe or a device would never end.
    if not stat.S_ISREG((status := os.stat(path)).st_mode):
        raise OSError(0, "it is not a regular file")
    with open(path, "rb") as file:
        return file.read(min(MAX_BYTES, status.st_size or MAX_BYTES))


def _content(path: str) -> str:
    try:
        return digest(_read(path))
    except OSError as error:
        return f"error {error.errno}"


def _kind(path: str) -> str:
    if os.path.isdir(path):
        return "folder"
    return "file" if os.path.lexists(path) else ""


def _names(path: str) -> str:
    try:
        return "/".join(sorted(os.listdir(path)))
    except OSError:
        return ""


def _stamp(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns} {status.st_size} {status.st_ino}"


_PROBES: dict[str, Callable[[str], str]] = {
    "content": _content,
    "kind": _kind,
    "names": _names,
    "stamp": _stamp,
}


class FileTracker:
    """Read access to the file system that records every answer it gives."""

    def __init__(self) -> None:
        self.seen: dict[str, str] = {}  # "PROBE PATH" -> the answer
        self.is_consistent = True  # until two processes get different answers
        self._taken = 0

    def read(self, path: str) -> bytes:
        try:
            content = _read(path)
        except OSError as error:
            self.seen.setdefault(f"content {path}", f"error {error.errno}")
            raise
        self.seen.setdefault(f"content {path}", digest(content))
        return content

    def kind(self, path: str) -> str:
        """What is at `path`: "file", "folder" or nothing."""
        return self._probe("kind", path)

    def names(self, folder: str) -> list[str]:
        return [name for name in self._probe("names", folder).split("/") if name]

    def watch(self, path: str) -> None:
        """Records the content of a file that something else reads."""
        self._probe("content", path)

    def stamp(self, path: str) -> str:
        """A value that changes when the file does, or when a folder's entries do."""
        return self._probe("stamp", path)

    def take_new(self) -> dict[str, str]:
        """The answers since the last call, for a forked process to hand to its parent."""
        new = dict(islice(reversed(self.seen.items()), len(self.seen) - self._taken))
        self._taken = len(self.seen)
        return new

    def merge(self, seen: dict[str, str]) -> None:
        """Adds another process's answers."""
        for key, answer in seen.items():
            if self.seen.setdefault(key, answer) != answer:
                self.is_consistent = False

    def _probe(self, probe: str, path: str) -> str:
        key = f"{probe} {path}"
        if key not in self.seen:
            self.seen[key] = "" if "\0" in path else _PROBES[probe](path)
        return self.seen[key]


def is_unchanged(seen: dict[str, str]) -> bool:
    again = FileTracker()
    for key, answer in seen.items():
        probe, _, path = key.partition(" ")
        if probe not in _PROBES or again._probe(probe, path) != answer:
            return False
    return True
