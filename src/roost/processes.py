"""Names processes so that a reused PID is never mistaken for them, and ends whole families."""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from msgspec import Struct

IS_LINUX = sys.platform == "linux"
# GitHub's runner finds a job's processes by this variable too.
MARKER = "RUNNER_TRACKING_ID"
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_TIME_TO_DIE = 0.005
_LARGEST_ENVIRONMENT = 6 * 2**20
_SEARCH_SECONDS = 10.0  # A process that is stuck in a driver may never die.


class ProcessId(Struct, frozen=True):
    host: str
    boot: str
    pid: int
    started: str

    @classmethod
    def current(cls) -> "ProcessId":
        return cls(os.uname().nodename, _boot_id(), os.getpid(), _start_time(os.getpid()) or "")

    def is_alive(self) -> bool | None:
        """None for a process of another host."""
        if self.host != os.uname().nodename:
            return None
        return self.boot == _boot_id() and self.started == _start_time(self.pid)

    def signal(self, number: int) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)


@cache
def _boot_id() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""


def _stat_fields(pid: int | str) -> list[bytes]:
    """/proc/PID/stat from its third field on. Empty if the process is gone."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
        return file.read().rpartition(b") ")[2].split()
    return []


def _start_time(pid: int) -> str | None:
    """None unless the process is running."""
    if IS_LINUX:  # psutil would cost every run its import time.
        stat = _stat_fields(pid)
        return stat[19].decode() if stat and stat[0] != b"Z" else None
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    return None


@cache
def load_prctl() -> Callable[[int, int], object]:
    """A process that forks many others calls this first, so that they need not load it."""
    if not IS_LINUX:
        return lambda option, value: None
    import ctypes

    prctl = ctypes.CDLL(None).prctl
    prctl.argtypes = [ctypes.c_int, ctypes.c_ulong]
    return prctl


def adopt_orphans() -> None:
    """Makes daemons that descend from this process its children, rather than init's."""
    load_prctl()(_PR_SET_CHILD_SUBREAPER, 1)


def signal_when_parent_dies(number: int) -> None:
    load_prctl()(_PR_SET_PDEATHSIG, number)


def kill_descendants() -> None:
    """Kills and reaps every descendant. With `adopt_orphans`, none can slip away."""
    while True:
        try:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
        except ChildProcessError:
            return
        import psutil

        descendants = psutil.Process().children(recursive=True)
        killed = [process for process in descendants if _kill(process.pid)]
        if descendants and not killed:  # They are spared, or belong to another user through sudo.
            return
        time.sleep(_TIME_TO_DIE)


def kill_marked(marker: str) -> None:
    """Kills the processes whose environment has the marker: the way where no reaper is left."""
    entry = os.fsencode(f"{MARKER}={marker}")
    give_up = time.monotonic() + _SEARCH_SECONDS
    settled = {os.getpid()}
    # A process that forks and exits leaves a child that only the next list has.
    while (pids := _pids() - settled) and time.monotonic() < give_up:
        for pid in pids:
            environment = _environment(pid)
            if environment is not None and not (entry in environment and _kill(pid)):
                settled.add(pid)
        if not pids <= settled:
            time.sleep(_TIME_TO_DIE)


def _pids() -> set[int]:
    if IS_LINUX:
        return set(map(int, filter(str.isdigit, os.listdir("/proc"))))
    import psutil

    return set(psutil.pids())


def _environment(pid: int) -> list[bytes] | None:
    """None in the middle of an exec, when a process shows none."""
    if IS_LINUX:
        with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
            found = file.read(_LARGEST_ENVIRONMENT)  # at once, or an exec could cut it short
            return found.split(b"\0") if found or not _was_in_exec(pid) else None
        return []
    import psutil

    with suppress(psutil.Error):
        return [os.fsencode("=".join(item)) for item in psutil.Process(pid).environ().items()]
    return []


def _was_in_exec(pid: int) -> bool:
    """Of one that has just shown no environment: it has no code yet, or an environment by now."""
    if len(stat := _stat_fields(pid)) < 49:
        return False
    memory, code, environment_start, environment_end = (int(stat[i]) for i in (20, 23, 47, 48))
    return memory > 0 and (not code or environment_start != environment_end)


def _kill(pid: int) -> bool:
    if _is_podmans_pause(pid):
        return False
    try:
        os.kill(pid, signal.SIGKILL)
    except ProcessLookupError:
        pass
    except PermissionError:
        return False
    return True


def _is_podmans_pause(pid: int) -> bool:
    """Whichever job starts this process, all of a user's rootless containers share it."""
    for name, mark in (("cmdline", b"catatonit\0-P\0"), ("comm", b"podman pause\n")):
        with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
            if os.path.basename(file.read()) == mark:
                return True
    return False


def hide_arguments(secrets: list[str]) -> None:
    """Overwrites `NAME=secret` in this process's argv, which `ps` shows and forks inherit."""
    stat = _stat_fields("self")
    if not secrets or len(stat) < 47:
        return
    start, end = int(stat[45]), int(stat[46])
    with suppress(OSError), open("/proc/self/mem", "r+b", buffering=0) as memory:
        memory.seek(start)
        arguments = memory.read(end - start)
        for secret in map(os.fsencode, secrets):
            arguments = arguments.replace(b"=%s\0" % secret, b"=%s\0" % (b"*" * len(secret)))
        memory.seek(start)
        memory.write(arguments)
