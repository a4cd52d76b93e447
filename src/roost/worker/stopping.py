"""When a job, or one of its steps, has to stop."""

import signal
import time
from collections.abc import Callable
from typing import Literal, TypeAlias

from msgspec import Struct

# What a backend sends a job's keeper. SIGTERM is left to mean that someone else wants it gone.
CANCEL, FORCE = signal.SIGINT, signal.SIGQUIT
_LATE_SIGTERM_SECONDS = 5.0


class Interruption(Struct, frozen=True):
    reason: str
    outcome: Literal["cancelled", "failure"] = "cancelled"
    at_once: bool = False


Watch: TypeAlias = Callable[[], Interruption | None]


class StepStoppedError(Exception):
    def __init__(self, interruption: Interruption) -> None:
        super().__init__(interruption.reason)
        self.interruption = interruption


class JobStop:
    """Whether the job must stop, and why. Signal handlers and the clock set it."""

    def __init__(
        self,
        timeout_minutes: float,
        cancel_timeout_minutes: float,
        under_slurm: bool = False,
        seconds_spent: float = 0,
    ) -> None:
        self.deadline = time.time() + 60 * timeout_minutes - seconds_spent
        self.timed_out = False
        self.terminated = False
        self._under_slurm = under_slurm
        self._timeout_minutes = timeout_minutes
        self._grace_seconds = 60 * cancel_timeout_minutes
        self._reason = ""
        self._forced_from = float("inf")

    def cancel(self, reason: str, force: bool = False) -> None:
        self._reason = self._reason or reason
        forced_from = 0 if force else time.time() + self._grace_seconds
        self._forced_from = min(self._forced_from, forced_from)

    def take_signal(self, number: int) -> None:
        if number == signal.SIGTERM and self._under_slurm:
            self.terminated = True  # Slurm signals the step too, which may want to save.
        else:
            self.cancel("the job was cancelled", force=number == FORCE)

    def take_exit_code(self, code: int) -> None:
        """Waits for the worker's own SIGTERM if a step died of one: Slurm sends them singly."""
        if code == 128 + signal.SIGTERM and self._under_slurm:
            give_up = time.monotonic() + _LATE_SIGTERM_SECONDS
            while not (self.terminated or self.reason) and time.monotonic() < give_up:
                time.sleep(0.02)

    @property
    def reason(self) -> str:
        """Why the job must stop; empty while it may go on."""
        if not self._reason and time.time() >= self.deadline:
            self.timed_out = True
            self.cancel(f"the job ran past its timeout-minutes of {self._timeout_minutes:g}")
        return self._reason

    def forced(self) -> Interruption | None:
        """The interruption, once even `always()` and post steps must go."""
        if self.reason and time.time() >= self._forced_from:
            return Interruption(self.reason, at_once=True)
        return None
