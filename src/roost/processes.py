"""A job's processes: how they are named, marked and ended."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from msgspec import Struct

from roost import process_table

IS_LINUX = sys.platform == "linux"
# Every process of a job inherits this variable. GitHub's runner finds them by it too.
MARKER = "RUNNER_TRACKING_ID"
# Every process of a step inherits this one, and no two steps of a job have the same value.
STEP_MARKER = "GITHUB_STATE"
_GRACEFUL_NAME = b"roost-train"
# How long a killed process is waited for. One that is stuck in a GPU's driver may never die.
DYING_SECONDS = 30.0


class ProcessId(Struct, frozen=True):
    """Names a process, so that one with a reused PID is never mistaken for it."""

    host: str
    boot: str
    pid: int
    started: str

    @classmethod
    def current(cls) -> "ProcessId":
        return cls.of(os.getpid())

    @classmethod
    def of(cls, pid: int) -> "ProcessId":
        return cls(os.uname().nodename, _boot_id(), pid, _start_time(pid) or "")

    def is_alive(self) -> bool | None:
        """Whether it still runs. None for a process of another host."""
        if self.host != os.uname().nodename:
            return None
        return self.boot == _boot_id() and self.started == _start_time(self.pid)

    def signal(self, number: int) -> None:
        if self.is_alive():
            process_table.send_signal(self.pid, number)


@cache
def _boot_id() -> str:
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()
    return ""


def _start_time(pid: int) -> str | None:
    if IS_LINUX:  # psutil would cost every run its import time.
        return process_table.start_time(pid)
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else str(process.create_time())
    return None


def kill_descendants() -> None:
    """Kill and reap every descendant. With `adopt_orphans`, none can slip away."""
    give_up = time.monotonic() + DYING_SECONDS
    with suppress(ChildProcessError):
        # What cannot be killed is spared, or belongs to another user through sudo.
        while os.waitpid(-1, os.WNOHANG)[0] or (
            time.monotonic() < give_up and process_table.kill_descendants()
        ):
            pass


def kill_marked(marker: str) -> None:
    """Kill the processes whose environment has the marker: the way where no reaper is left."""
    if IS_LINUX:
        entry = os.fsencode(f"{MARKER}={marker}")
        process_table.kill_matching(lambda pid: entry in process_table.environment(pid))
        return
    import psutil

    for process in psutil.process_iter(["environ"]):
        if (process.info["environ"] or {}).get(MARKER) == marker:
            process_table.send_signal(process.pid, signal.SIGKILL)


def ask_for_grace() -> None:
    """Ask the worker for this step's SIGINT, and for time to act on it before the step is killed.

    The request is the name that `ps` shows.
    """
    with suppress(OSError), open("/proc/self/comm", "wb") as file:
        file.write(_GRACEFUL_NAME)


def asking_for_grace(job_marker: str, step_marker: str) -> set[int]:
    """The processes of one step that have called `ask_for_grace`."""
    entries = {os.fsencode(f"{MARKER}={job_marker}"), os.fsencode(f"{STEP_MARKER}={step_marker}")}
    return {
        pid
        for pid in process_table.all_pids()
        if process_table.read(pid, "comm").strip() == _GRACEFUL_NAME
        and entries.issubset(process_table.environment(pid))
    }


def hide_arguments(secrets: list[str]) -> None:
    """Overwrites `NAME=secret` in this process's argv, which `ps` shows and forks inherit."""
    stat = process_table.stat(os.getpid())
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


@contextmanager
def wakeup_pipe() -> Iterator[int]:
    """Yields a descriptor on which each signal that has a handler arrives as a byte."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    try:
        yield reader
    finally:
        signal.set_wakeup_fd(-1)
        os.close(reader)
        os.close(writer)
