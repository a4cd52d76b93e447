"""Brings a step's cancellation to the processes that asked for it, and gives them time to end.

As on GitHub, a worker signals only the step's shell, which passes nothing on, and kills the whole
step ten seconds later. That is too soon for a program that has work on other nodes to take down.
"""

import math
import signal
import time
from collections.abc import Mapping

from roost.executors.base import Process
from roost.process_table import send_signal
from roost.processes import STEP_MARKER, asking_for_grace

_TIME_TO_TEAR_DOWN = 300
_BETWEEN_LOOKS = 0.25


class GracefulProcess:
    """A step's process. Once interrupted, it lasts while a process of the step asks for grace."""

    def __init__(self, process: Process, env: Mapping[str, str], marker: str) -> None:
        self.stdout, self.stderr, self.exit_fd = process.stdout, process.stderr, process.exit_fd
        self._process = process
        self._markers = marker, env[STEP_MARKER]
        self._interrupted: set[int] = set()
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
        """Whether a process asks for grace. It keeps looking, as one may just be starting."""
        if (now := time.monotonic()) >= self._patience:
            return False
        if now >= self._next_look:
            found = asking_for_grace(*self._markers)
            for pid in found - self._interrupted:
                send_signal(pid, signal.SIGINT)
            self._interrupted, self._next_look = found, now + _BETWEEN_LOOKS
        return bool(self._interrupted)
