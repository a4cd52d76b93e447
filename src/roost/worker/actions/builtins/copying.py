"""Reads files for built-in actions, so that a cancel need not wait for a large one."""

import io
from collections.abc import Callable
from pathlib import Path

CHUNK_BYTES = 1024 * 1024


class StoppableReader(io.BufferedReader):
    """A file that calls `check` before each read, which may raise to end the copy."""

    def __init__(self, path: Path, check: Callable[[], None]) -> None:
        super().__init__(io.FileIO(path))
        self._check = check

    def read(self, size: int | None = -1, /) -> bytes:
        self._check()
        return super().read(size)
