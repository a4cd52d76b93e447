"""Marks a run while `roost shell` is open in one of its workspaces, so that no prune takes that."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from roost.processes import ProcessId
from roost.store.files import list_folder, write_whole
from roost.store.run_folder import RunFolder

_ELSEWHERE_SECONDS = 24 * 3600  # how long a shell on another host is taken to stay open


@contextmanager
def shell_marked(run: RunFolder) -> Iterator[None]:
    mark = run.path / "shells" / os.urandom(6).hex()
    with suppress(OSError):  # A full disk may be the very failure that the user came to look at.
        mark.parent.mkdir(exist_ok=True)
        write_whole(mark, msgspec.json.encode(ProcessId.current()))
    try:
        yield
    finally:
        with suppress(OSError):
            mark.unlink()


def has_shell(run: RunFolder) -> bool:
    for name in list_folder(run.path / "shells"):
        mark = run.path / "shells" / name
        with suppress(FileNotFoundError, msgspec.DecodeError):
            is_alive = msgspec.json.decode(mark.read_bytes(), type=ProcessId).is_alive()
            is_recent = time.time() - mark.stat().st_mtime < _ELSEWHERE_SECONDS
            if is_alive or (is_alive is None and is_recent):
                return True
    return False
