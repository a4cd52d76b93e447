"""Measures disk space as `du` does: by blocks, and a file with several hard links once."""

import os
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

_BLOCK = 512


class Footprint(Struct):
    """The space that some files and folders take."""

    size: int = 0  # A file that is in several footprints counts in the first that was measured.
    own: int = 0  # of the files that are in no other
    shared: dict[int, int] = {}  # the sizes of the rest, by inode
    has_files: bool = False  # or may have, in a folder that cannot be read


class Meter:
    """Measures parts of a tree, inner ones first: each leaves out what was measured before."""

    def __init__(self) -> None:
        self._measured: set[int] = set()
        self._holders: Counter[int] = Counter()
        self._with_links: list[Footprint] = []

    def measure(self, *paths: Path) -> Footprint:
        """Follows no symlink, and passes over what goes meanwhile."""
        footprint, tops = Footprint(), set(map(os.fspath, paths))
        pending = list(tops)
        while pending:
            path = pending.pop()
            try:
                status = os.lstat(path)
                inode, size = status.st_ino << 64 | status.st_dev, status.st_blocks * _BLOCK
                is_folder = stat.S_ISDIR(status.st_mode)
                footprint.has_files |= not is_folder
                if not is_folder and status.st_nlink > 1:
                    footprint.shared[inode] = size
                elif inode not in self._measured:
                    footprint.own += size
                    if is_folder or path in tops:
                        self._measured.add(inode)
                    if is_folder:
                        pending += (f"{path}/{name}" for name in os.listdir(path))
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:
                footprint.has_files = True
        new = (size for inode, size in footprint.shared.items() if inode not in self._holders)
        footprint.size = footprint.own + sum(new)
        if footprint.shared:
            self._holders.update(footprint.shared.keys())
            self._with_links.append(footprint)
        return footprint

    def finish(self) -> None:
        """Once all is measured, make a linked file the own of a footprint that alone holds it."""
        for footprint in self._with_links:
            for inode in [inode for inode in footprint.shared if self._holders[inode] == 1]:
                footprint.own += footprint.shared.pop(inode)

    def shared_only_by(self, footprints: Iterable[Footprint]) -> int:
        """What deleting them all frees, beyond what each has of its own."""
        links = Counter(link for footprint in footprints for link in footprint.shared.items())
        return sum(size for (inode, size), count in links.items() if count == self._holders[inode])
