"""Why a worker ended without finishing its job, kept in a file for its coordinator."""

import os
import time
from contextlib import suppress

from roost.store.files import list_folder, temporary_sibling
from roost.store.run_folder import AttemptFolder

_TRIES, _PAUSE_SECONDS = 20, 0.1
_MOST_CHARACTERS = 2000
_PROBE = bytes(4096)  # A small file may fit in its inode.


def leave(folder: AttemptFolder, number: int | None) -> None:
    """Record an errno in the name of an empty file, which a full disk still has room for.

    If it is out of inodes, another job may yet free one.
    """
    for _ in range(_TRIES):
        with suppress(OSError):
            folder.path.with_suffix(f".errno-{number or 0}").touch()
            return
        time.sleep(_PAUSE_SECONDS)


def read(folder: AttemptFolder) -> str:
    """What the worker said, or else why it could say nothing. Empty if it was simply killed."""
    with suppress(OSError):
        if words := folder.worker_output.read_text(errors="replace").strip():
            return words[-_MOST_CHARACTERS:]
    for name in list_folder(folder.path.parent):
        attempt, _, number = name.partition(".errno-")
        if attempt == folder.path.name and number:
            return _refusal(folder, int(number))
    probe = temporary_sibling(folder.worker_output)
    try:
        probe.write_bytes(_PROBE)
    except OSError as error:
        return _refusal(folder, error.errno)
    finally:
        with suppress(OSError):
            probe.unlink()
    return ""


def _refusal(folder: AttemptFolder, number: int | None) -> str:
    return f"cannot write to {folder.path}: {os.strerror(number or 0)}"
