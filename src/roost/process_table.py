"""Finds and ends processes through /proc. Where there is no /proc, it finds none.

Training's nodes load this file in the user's Python, so it needs only the library of Python 3.9.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_LARGEST_ENVIRONMENT = 6 * 2**20
_TIME_TO_DIE = 0.005
_SEARCH_SECONDS = 10.0  # A process that is stuck in a driver may never die.


@cache
def load_prctl() -> Callable[[int, int], object]:
    """Linux's `prctl`. A process that forks many others loads it first, so that they need not."""
    if sys.platform == "linux":
        with suppress(ImportError):  # Python can be built without it.
            import ctypes

            prctl = ctypes.CDLL(None).prctl
            prctl.argtypes = [ctypes.c_int, ctypes.c_ulong]
            return prctl
    return lambda option, value: None


def adopt_orphans() -> None:
    """Make daemons that descend from this process its children, rather than init's."""
    load_prctl()(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_dies(number: int) -> None:
    load_prctl()(_PR_SET_PDEATHSIG, number)


def all_pids() -> set[int]:
    with suppress(OSError):
        return set(map(int, filter(str.isdigit, os.listdir("/proc"))))
    return set()


def read(pid: int, name: str) -> bytes:
    """One of a process's files in /proc. Empty if the process is gone."""
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return file.read()
    return b""


def stat(pid: int) -> list[bytes]:
    """The fields of /proc/PID/stat from the third on. Empty if the process is gone."""
    return read(pid, "stat").rpartition(b") ")[2].split()


def start_time(pid: int) -> str | None:
    """When the process started, in clock ticks since boot. None unless it is running."""
    fields = stat(pid)
    return fields[19].decode() if fields and fields[0] != b"Z" else None


def is_stopped(pid: int) -> bool:
    """Whether Ctrl-Z, SIGSTOP or a debugger has suspended the process."""
    return stat(pid)[:1] in ([b"T"], [b"t"])


def environment(pid: int) -> list[bytes]:
    """A process's NAME=value entries. It shows none during an exec, so that is waited out."""
    give_up = time.monotonic() + _SEARCH_SECONDS
    with suppress(OSError, IndexError):
        while time.monotonic() < give_up:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                if found := file.read(_LARGEST_ENVIRONMENT):  # at once, or an exec could cut it
                    return found.split(b"\0")
            fields = stat(pid)
            memory, code, start, end = (int(fields[index]) for index in (20, 23, 47, 48))
            if not memory or (code and start == end):
                break
            time.sleep(0.001)
    return []


def catches(pid: int, number: int) -> bool:
    """Whether the process has a handler for the signal. True where that cannot be known."""
    for line in read(pid, "status").splitlines():
        if line.startswith(b"SigCgt:"):
            return bool(int(line.split()[1], 16) >> (number - 1) & 1)
    return True


def send_signal(pid: int, number: int) -> bool:
    """Signal a process. False if it is gone, or another user's."""
    with suppress(OSError):
        os.kill(pid, number)
        return True
    return False


def kill_descendants() -> bool:
    """Kill all that descends from this process, without reaping. False if nothing could be."""
    return kill_matching(lambda pid: _parent(pid) == os.getpid(), with_descendants=True)


def kill_matching(matches: Callable[[int], bool], with_descendants: bool = False) -> bool:
    """Kill every other process that matches, and wait until they die. False if there was none."""
    give_up = time.monotonic() + _SEARCH_SECONDS
    settled, has_killed = {os.getpid()}, False
    dying: set[int] = set()
    # A process that forks and exits leaves a child that only the next list has.
    while (pids := all_pids() - settled) and time.monotonic() < give_up:
        parents = {pid: _parent(pid) for pid in sorted(pids)} if with_descendants else {}
        doomed = {pid for pid in sorted(pids) if pid in dying or matches(pid)}
        while more := {pid for pid, parent in parents.items() if parent in doomed} - doomed:
            doomed |= more
        killed = [p for p in doomed if not _is_podmans_pause(p) and send_signal(p, signal.SIGKILL)]
        dying = {pid for pid in killed if start_time(pid)}
        settled |= pids - dying
        if killed:
            has_killed = True
            time.sleep(_TIME_TO_DIE)
    return has_killed


def _parent(pid: int) -> int | None:
    return int(fields[1]) if (fields := stat(pid)) else None


def _is_podmans_pause(pid: int) -> bool:
    """Whichever job starts this process, all of a user's rootless containers share it."""
    command = os.path.basename(read(pid, "cmdline"))
    return command == b"catatonit\0-P\0" or read(pid, "comm") == b"podman pause\n"
