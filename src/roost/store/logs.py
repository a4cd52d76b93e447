"""Reads logs in blocks, while they are still being written.

NFS can show a file's new size before its bytes, which read as NULs until they arrive. A follower
stops before such a *gap*, and reads it again. Only a crash leaves one for good.
"""

import os
import time
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

from msgspec import Struct

from roost.ansi import last_update, with_returns
from roost.store.files import fresh

_BLOCK_BYTES = 1024 * 1024
_TAIL_BYTES = 16 * 1024
_LONGEST_MISS_SECONDS = 2  # how long a follower believes this host that a file is still missing
_GAP_SECONDS = 30  # how long a follower waits for a gap to fill
_SETTLED_SECONDS = 90  # Nothing is still on its way to a file that has not changed for this long.
_MARKS = (
    (b"##[endgroup]\n", b""),
    (b"##[group]", "▸ ".encode()),
    (b"##[error]", b"Error: "),
    (b"##[warning]", b"Warning: "),
    (b"##[notice]", b"Notice: "),
    (b"##[debug]", b"Debug: "),
)


def note_nuls(log: Path) -> None:
    """Tell followers that the log is about to get NULs of its own, which are no gap."""
    _nul_note(log).touch()


def _nul_note(log: Path) -> Path:
    return log.with_suffix(".nul")


class _Gap(Struct, frozen=True):
    offset: int
    size: int  # of the file, when the gap was first seen
    seen: float


class LogFollower:
    """Reads a log from where it last stopped."""

    def __init__(self, path: Path, block_bytes: int = _BLOCK_BYTES) -> None:
        self.offset = 0
        self.path, self._block_bytes = path, block_bytes
        self._gap: _Gap | None = None
        self._settled = 0  # NULs before this offset are there to stay.
        self._created = self._missing_until = time.monotonic()

    @property
    def is_waiting(self) -> bool:
        """Whether the last read stopped before a gap."""
        return self._gap is not None

    def blocks(self, wait: bool = True) -> Iterator[bytes]:
        """What the file had gained when this was called. Only a huge line is ever split.

        Without `wait`, gaps are taken as they are.
        """
        earlier, self._gap = self._gap, None
        if not (file := self._open(is_last_look=not wait)):
            return
        with file:
            status = os.fstat(file.fileno())
            while block := self._read(file.fileno(), status.st_size):
                if (nul := self._first_nul(block)) >= 0:
                    gap = _Gap(self.offset + nul, status.st_size, time.monotonic())
                    gap = earlier if earlier and earlier.offset == gap.offset else gap
                    if not (wait and self._may_fill(gap, status.st_mtime)):
                        self._settled = gap.size
                        continue
                    self._gap, block = gap, block[: block.rfind(b"\n", 0, nul) + 1]
                if block := block[: block.rfind(b"\n") + 1] or block:
                    self.offset += len(block)
                    yield block
                if self._gap:
                    return

    def rest(self) -> Iterator[bytes]:
        """All that is left of a log that has ended. This sleeps while a gap may yet fill."""
        self._missing_until = 0
        yield from self.blocks()
        while self.is_waiting:
            time.sleep(0.1)
            yield from self.blocks()

    def _open(self, is_last_look: bool) -> FileIO | None:
        """Asks the file server ever more rarely for a missing file: jobs can wait for hours."""
        now = time.monotonic()
        is_due = is_last_look or now >= self._missing_until
        try:
            file = FileIO(fresh(self.path) if is_due else self.path)
        except FileNotFoundError:
            if is_due:
                self._missing_until = now + min((now - self._created) / 10, _LONGEST_MISS_SECONDS)
            return None
        self._missing_until = 0
        return file

    def _read(self, fd: int, end: int) -> bytes:
        if (count := min(self._block_bytes, end - self.offset)) <= 0:
            return b""
        block = os.pread(fd, count, self.offset)
        if self._first_nul(block) >= 0 and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)  # Only the cache may have the gap.
            return os.pread(fd, count, self.offset)
        return block

    def _first_nul(self, block: bytes) -> int:
        return block.find(b"\0", max(0, self._settled - self.offset))

    def _may_fill(self, gap: _Gap, changed: float) -> bool:
        return (
            time.monotonic() - gap.seen < _GAP_SECONDS
            and time.time() - changed < _SETTLED_SECONDS
            and not fresh(_nul_note(self.path)).exists()
        )


def without_marks(block: bytes) -> bytes:
    for mark, words in _MARKS if b"##[" in block else ():
        block = block.replace(mark, words)
    return block


def last_lines(path: Path, count: int) -> list[str]:
    """The end of a log, with only the last update of each progress bar."""
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            tail = with_returns(file.read(_TAIL_BYTES))
    except FileNotFoundError:
        return []
    lines = tail.removesuffix(b"\n").split(b"\n")[-count:] if tail else []
    shown = (line[last_update(line) :].partition(b"\r")[0] for line in lines)
    return [line.decode(errors="replace") for line in shown]


def last_shown_lines(path: Path, count: int) -> list[str]:
    """The same for people to read: with words in place of marks such as `##[error]`."""
    shown = (without_marks(f"{line}\n".encode()) for line in last_lines(path, count))
    return [line[:-1].decode() for line in shown if line]
