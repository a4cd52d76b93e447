"""Lets one job at a time fetch or build an image."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache as once
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from roost.executors.container.client import Progress
from roost.store.files import list_folder, safe_name
from roost.store.lock import break_if_dead, folder_lock


class ImageLock(Struct, frozen=True):
    """The right to fetch or build one image."""

    progress: Progress  # Its `check` also shows other hosts that the holder is alive.
    scratch: Path  # It goes with the lock, even if the holder dies.


@contextmanager
def lock_image(cache: Path, name: str, subject: str, progress: Progress) -> Iterator[ImageLock]:
    announce = once(lambda: progress.say(f"Waiting for another job to get {subject}"))

    def wait() -> None:
        announce()
        progress.check()

    def check() -> None:
        with suppress(OSError):
            os.utime(scratch)
        progress.check()

    clear_dead_locks(cache)
    with folder_lock(cache / "locks" / safe_name(name), while_waiting=wait) as scratch:
        yield ImageLock(replace(progress, check=check), scratch)


def clear_dead_locks(cache: Path) -> None:
    for name in list_folder(cache / "locks"):
        break_if_dead(cache / "locks" / name)
