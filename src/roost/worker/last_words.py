"""Why a worker ended without finishing its job, kept in a file for its coordinator."""

import os
import time
from contextlib import suppress

from roost.store.files import temporary_sibling
from roost.store.run_folder import AttemptFolder

_TRIES, _PAUSE_SECONDS = 20, 0.1
_MOST_CHARACTERS = 2000
_PROBE = bytes(4096)  # A small file may fit in its inode.


def leave(folder: AttemptFolder, number: int | None) -> None:
    """Record an errno, unless the worker could. Another job may yet free a full disk."""
    for _ in range(_TRIES):
        with suppress(OSError):
            if not _written(folder):
                folder.worker_output.write_text(_refusal(folder, number))
            return
        time.sleep(_PAUSE_SECONDS)


def read(folder: AttemptFolder) -> str:
    """What the worker said, or else why it could say nothing. Empty if it was simply killed."""
    if words := _written(folder):
        return words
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


def _written(folder: AttemptFolder) -> str:
    with suppress(OSError):
        return folder.worker_output.read_text(errors="replace").strip()[-_MOST_CHARACTERS:]
    return ""
