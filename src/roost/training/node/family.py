"""Finds and ends the processes that a job started on this node."""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

# Marks the ranks, their launcher and whatever they start. Its value is the node's folder.
MARKER = "ROOST_TRAIN_NODE"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_PATIENCE = 10.0
_LARGEST_ENVIRONMENT = 6 * 2**20


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        with suppress(ImportError):  # Python can be built without it.
            import ctypes

            ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def reap() -> Iterator[tuple[int, int]]:
    """The PID and exit code of each child that has ended. A signal gives a negative code."""
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            yield ended[0], os.waitstatus_to_exitcode(ended[1])


def send_signal(pid: int, number: int) -> None:
    with suppress(OSError):
        os.kill(pid, number)


def catches(pid: int, number: int) -> bool:
    """Whether the process has a handler for the signal. True where that cannot be known."""
    for line in _read(pid, "status").splitlines():
        if line.startswith(b"SigCgt:"):
            return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return True


def kill_descendants() -> None:
    _kill_trees(lambda pid, parent: parent == os.getpid())


def kill_marked(folder: str) -> None:
    """Any node's mark counts, since a launcher's daemons carry that of the first."""
    entry = os.fsencode(f"{MARKER}={folder.rpartition('-')[0]}-")
    _kill_trees(lambda pid, parent: entry in _environment(pid))


def _read(pid: int, name: str) -> bytes:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def _stat(pid: int) -> list[bytes]:
    """From the third field on."""
    return _read(pid, "stat").rpartition(b") ")[2].split()


def _environment(pid: int) -> bytes:
    """A process shows none in the middle of an exec, so that is waited out."""
    deadline = time.monotonic() + _PATIENCE
    with suppress(OSError, IndexError):
        while time.monotonic() < deadline:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                if found := file.read(_LARGEST_ENVIRONMENT):  # at once, or an exec could cut it
                    return found
            stat = _stat(pid)
            memory, code, start, end = (int(stat[index]) for index in (20, 23, 47, 48))
            if not memory or (code and start == end):
                break
            time.sleep(0.001)
    return b""


def _pids() -> set[int]:
    with suppress(OSError):
        return set(map(int, filter(str.isdigit, os.listdir("/proc"))))
    return set()


def _parents(pids: set[int]) -> dict[int, int]:
    """Of those that are alive."""
    stats = {pid: _stat(pid) for pid in sorted(pids)}
    return {pid: int(stat[1]) for pid, stat in stats.items() if stat and stat[0] != b"Z"}


def _kill_trees(is_root: Callable[[int, int], bool]) -> None:
    # A process stuck in a driver may never die, so this does not wait for ever.
    deadline = time.monotonic() + _PATIENCE
    settled = {os.getpid()}
    # One that forks and exits leaves a child that only the next list has.
    while (pids := _pids() - settled) and time.monotonic() < deadline:
        parents = _parents(pids)
        doomed = {pid for pid, parent in parents.items() if is_root(pid, parent)}
        while more := {pid for pid, parent in parents.items() if parent in doomed} - doomed:
            doomed |= more
        for pid in doomed:
            send_signal(pid, signal.SIGKILL)
        settled |= pids - doomed
        if doomed:
            time.sleep(0.01)
