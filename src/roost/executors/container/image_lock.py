"""Lets one job at a time fetch or build an image, with a lock that works on NFS.

A lock is a folder that holds one folder, named for its holder. Renaming onto it succeeds only while
it is absent or empty. So to break a lock is to remove that one holder, and never a later one. The
holder's folder is also its scratch space, which thereby goes when a dead holder's lock is broken.
"""

import errno
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import astuple, replace

from roost.executors.container.client import Progress
from roost.processes import ProcessId
from roost.store.files import list_folder, remove_tree, safe_name, temporary_sibling

_SILENT_SECONDS = 120  # after which a holder on another host is taken for dead


class ImageLock(Struct, frozen=True):
    progress: Progress  # Its `check` also shows other hosts that the holder is alive.
    scratch: Path


@contextmanager
def take_turn(cache: Path, name: str, subject: str, progress: Progress) -> Iterator[ImageLock]:
    lock = cache / "locks" / safe_name(name)
    own = lock / "+".join(map(str, (*astuple(ProcessId.current()), os.urandom(4).hex())))
    clear_dead_turns(cache)
    if not _take(own):
        progress.say(f"Waiting for another job to get {subject}")
        while not _take(own):
            progress.check()
            time.sleep(0.1)
            _break_if_dead(lock)

    def check() -> None:
        with suppress(OSError):
            os.utime(own)
        progress.check()

    try:
        yield ImageLock(replace(progress, check=check), own)
    finally:
        remove_tree(own)
        with suppress(OSError):
            lock.rmdir()


def clear_dead_turns(cache: Path) -> None:
    for name in list_folder(cache / "locks"):
        _break_if_dead(cache / "locks" / name)


def _take(own: Path) -> bool:
    lock = own.parent
    if list_folder(lock):
        return False
    draft = temporary_sibling(lock)
    (draft / own.name).mkdir(parents=True)
    try:
        draft.rename(lock)
    except OSError as error:
        remove_tree(draft)
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        return False
    return True


def _break_if_dead(lock: Path) -> None:
    for name in list_folder(lock):
        with suppress(OSError):
            host, boot, pid, started, _ = name.rsplit("+", 4)
            is_alive = ProcessId(host, boot, int(pid), started).is_alive()
            is_silent = time.time() - (lock / name).stat().st_mtime > _SILENT_SECONDS
            if is_alive is False or (is_alive is None and is_silent):
                remove_tree(lock / name)
                lock.rmdir()
