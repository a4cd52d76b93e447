"""Brings a step's cancellation to any `roost train` in it, and leaves that time to tear down.

As on GitHub, a worker signals only the step's shell, which passes nothing on, and kills the whole
step ten seconds later. The worker imports this module for every job, so it must stay light.
"""

import math
import os
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from roost.executors.base import Process
from roost.processes import MARKER

# No two steps of a job have the same value, and whatever a step starts inherits it.
STEP_VARIABLE = "GITHUB_STATE"
_NAME = "roost-train"
_TIME_TO_TEAR_DOWN = 300
_BETWEEN_LOOKS = 0.25


def await_cancellation() -> None:
    """Marks this process as one that wants its step's SIGINT, by the name that `ps` shows."""
    with suppress(OSError), open("/proc/self/comm", "w") as file:
        file.write(_NAME)


class StepWithTraining:
    """A step's process. Once interrupted, it lasts for as long as a `roost train` of its does."""

    def __init__(self, process: Process, env: Mapping[str, str], marker: str) -> None:
        self.stdout, self.stderr, self.exit_fd = process.stdout, process.stderr, process.exit_fd
        self._process = process
        self._variables = {f"{MARKER}={marker}", f"{STEP_VARIABLE}={env[STEP_VARIABLE]}"}
        self._supervisors: set[int] = set()
        self._held: list[int] = []
        self._patience = self._next_look = -math.inf

    def exit_code(self) -> int | None:
        if self._is_tearing_down():
            return None
        while self._held:
            self._process.signal(self._held.pop(0))
        return self._process.exit_code()

    def signal(self, number: int) -> None:
        if number == signal.SIGINT:
            self._process.signal(number)
            self._patience = time.monotonic() + _TIME_TO_TEAR_DOWN
        elif self._is_tearing_down():
            self._held.append(number)
        else:
            self._process.signal(number)

    def kill_group(self) -> None:
        self._patience = -math.inf
        self._process.kill_group()

    def close(self) -> None:
        self._process.close()

    def _is_tearing_down(self) -> bool:
        """It keeps looking, since `roost train` may only just be starting."""
        if (now := time.monotonic()) >= self._patience:
            return False
        if now >= self._next_look:
            found = set(_supervisors(self._variables))
            for pid in found - self._supervisors:
                with suppress(OSError):
                    os.kill(pid, signal.SIGINT)
            self._supervisors, self._next_look = found, now + _BETWEEN_LOOKS
        return bool(self._supervisors)


def _supervisors(variables: set[str]) -> Iterator[int]:
    """Even a container job's are on the host."""
    with suppress(FileNotFoundError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            is_named = _read(pid, "comm").strip() == _NAME
            if is_named and variables <= set(_read(pid, "environ").split("\0")):
                yield int(pid)


def _read(pid: str, name: str) -> str:
    with suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
        return os.fsdecode(file.read())
    return ""
