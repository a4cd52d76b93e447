"""Files of JSON lines, which one process appends to while others read."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar, get_args

import msgspec

from roost.store.files import write_fully
from roost.store.logs import LogFollower

_Entry = TypeVar("_Entry")


class Appender:
    """Appends JSON lines, each in a single write."""

    def __init__(self, path: Path) -> None:
        self._fd = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        size = os.fstat(self._fd).st_size
        if size and os.pread(self._fd, 1, size - 1) != b"\n":
            os.write(self._fd, b"\n")  # Closes the torn line of a writer that died.

    def append(self, entry: msgspec.Struct) -> None:
        write_fully(self._fd, msgspec.json.encode(entry) + b"\n")
        os.close(os.dup(self._fd))  # NFS keeps writes to itself for 30 s, or until a close.

    def close(self) -> None:
        os.close(self._fd)


class _Tagged(msgspec.Struct):
    type: str


@cache
def _decoder(kinds: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kinds)


class Follower(Generic[_Entry]):
    """Reads entries as they are appended. `kinds` is a struct, or a union of tagged ones.

    It waits before a line whose bytes have yet to arrive, as a `LogFollower` does. It passes over
    a line that a dying writer tore, and a kind that a later release added. A line of a known kind
    that cannot be read is described in `unreadable`.
    """

    def __init__(self, path: Path, kinds: Any) -> None:
        self.unreadable: list[str] = []
        self._path = path
        self._file = LogFollower(path)
        self._decoder = _decoder(kinds)
        self._lines = 0

    @property
    def is_waiting(self) -> bool:
        """Whether the last read stopped before a line that is not yet readable."""
        return self._file.is_waiting

    def read(self, wait: bool = True) -> list[_Entry]:
        """The new entries. Without `wait`, also those after a line that is not yet readable."""
        *lines, unfinished = b"".join(self._file.blocks(wait)).split(b"\n")
        found = []
        for number, stored in enumerate(lines, self._lines + 1):
            line = stored.rpartition(b"\0")[2]  # A gap may have taken the last line's end.
            try:
                found.append(self._decoder.decode(line))
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                if tag := self._known_tag(line):
                    self.unreadable.append(f"{self._path}:{number}: cannot read {tag}: {error}")
        self._file.offset -= len(unfinished)
        self._lines += len(lines)
        return found

    def _known_tag(self, line: bytes) -> str | None:
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            tag = msgspec.json.decode(line, type=_Tagged).type
            if any(kind.__struct_config__.tag == tag for kind in get_args(self._decoder.type)):
                return tag
        return None
