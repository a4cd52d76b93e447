"""Reads logs in blocks, while they are still being written."""

import os
from collections.abc import Iterator
from pathlib import Path

_BLOCK_BYTES = 1024 * 1024
_TAIL_BYTES = 16 * 1024


class LogFollower:
    """Reads a log from where it last stopped."""

    def __init__(self, path: Path) -> None:
        self._path = os.fspath(path)
        self._offset = 0

    def blocks(self) -> Iterator[bytes]:
        """What the file had gained when this was called. Only a huge line is ever split."""
        try:
            file = open(self._path, "rb", buffering=0)  # noqa: SIM115
        except FileNotFoundError:
            return
        with file:
            end = os.fstat(file.fileno()).st_size
            while self._offset < end and (
                block := os.pread(file.fileno(), _BLOCK_BYTES, self._offset)
            ):
                block = block[: block.rfind(b"\n") + 1] or block
                self._offset += len(block)
                yield block


def last_lines(path: Path, count: int) -> list[str]:
    try:
        with open(path, "rb") as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
            return file.read(_TAIL_BYTES).decode(errors="replace").splitlines()[-count:]
    except FileNotFoundError:
        return []
