"""A lock that works on NFS and Lustre, and that a dead holder cannot keep.

A lock is a folder that holds one folder, named for its holder. Renaming onto it succeeds only while
it is absent or empty. So to break a lock is to remove that one holder, and never a later one.
"""

import errno
import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import astuple

from roost.errors import RoostError
from roost.processes import ProcessId
from roost.store.files import fresh, list_folder, remove_tree, temporary_sibling

SILENT_SECONDS = 120
_WAKE_SECONDS = 5


@contextmanager
def folder_lock(
    lock: Path,
    silent_seconds: float = SILENT_SECONDS,
    while_waiting: Callable[[], None] | None = None,
) -> Iterator[Path]:
    """Hold the lock, and yield the holder's folder, which goes when the lock does.

    A holder on another host counts as dead once it has not touched that folder for
    `silent_seconds`. `while_waiting` raises to give up; without it, a wait lasts twice that time.
    """
    own = lock / "+".join(map(str, (*astuple(ProcessId.current()), os.urandom(4).hex())))
    began = time.monotonic()
    while not _take(own, silent_seconds):
        waited = time.monotonic() - began
        if waited > _WAKE_SECONDS and (holder := holder_of(lock)):
            holder.signal(signal.SIGCONT)  # A suspended one would never let go.
        if while_waiting:
            while_waiting()
        elif waited > 2 * silent_seconds and (holder := holder_of(lock)):
            raise RoostError(f"process {holder.pid} on {holder.host} does not let go of {lock}")
        time.sleep(min(0.1, 0.005 + waited / 10))
    try:
        yield own
    finally:
        _release(own)


def holder_of(lock: Path) -> ProcessId | None:
    return next(map(_holder, list_folder(lock)), None)


def break_if_dead(lock: Path, silent_seconds: float = SILENT_SECONDS) -> None:
    for name in list_folder(lock):
        with suppress(OSError):
            is_alive = _holder(name).is_alive()
            is_silent = time.time() - fresh(lock / name).stat().st_mtime > silent_seconds
            if is_alive is False or (is_alive is None and is_silent):
                _release(lock / name)


def _take(own: Path, silent_seconds: float) -> bool:
    lock = own.parent
    break_if_dead(lock, silent_seconds)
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


def _release(own: Path) -> None:
    remove_tree(own)
    with suppress(OSError):
        own.parent.rmdir()


def _holder(name: str) -> ProcessId:
    host, boot, pid, started, _ = name.rsplit("+", 4)
    return ProcessId(host, boot, int(pid), started)
