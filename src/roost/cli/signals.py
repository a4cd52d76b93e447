"""What a signal to the command that coordinates a run means: to cancel the run, or to leave it."""

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from roost.cli.display.process import STOP_SIGNALS

# A logout or a shutdown sends SIGTERM first, and SIGHUP within this time.
_FOR_HANG_UP_SECONDS = 1.0


class StopSignals:
    """Cancels the run at the first signal, and kills it at the second.

    A hang-up does neither if Roost has a terminal, or if the run is a training or `uses_slurm`.
    """

    def __init__(
        self, cancel: Callable[[str, bool], None], is_training: bool, uses_slurm: bool
    ) -> None:
        self.cancel = cancel
        self.count = 0  # of those that cancel
        self.has_hung_up = False
        self._outlasts_hang_up, self._uses_slurm = is_training or uses_slurm, uses_slurm
        self._cancel_at = math.inf
        with suppress(OSError):
            os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
            if not uses_slurm:
                signal.signal(signal.SIGHUP, signal.SIG_IGN)
        # A pager in the background brings these on its whole pipeline. Steps would inherit SIG_IGN.
        for number in (signal.SIGTTIN, signal.SIGTTOU):
            signal.signal(number, lambda *_: None)
        _set_handler(self._take)

    def attend(self) -> None:
        """Act on a SIGTERM that no hang-up has followed."""
        if time.monotonic() >= self._cancel_at and not self.has_hung_up:
            self._cancel()

    def restore(self) -> None:
        _set_handler(signal.default_int_handler)

    def _take(self, number: int, _: FrameType | None) -> None:
        is_first = not self.count and self._cancel_at == math.inf
        if number == signal.SIGHUP and self._outlasts_hang_up:
            self.has_hung_up = True
        elif number == signal.SIGTERM and self._uses_slurm and is_first:
            self._cancel_at = time.monotonic() + _FOR_HANG_UP_SECONDS
        else:
            self.count += self._cancel_at != math.inf
            self._cancel()

    def _cancel(self) -> None:
        self._cancel_at = math.inf
        self.cancel("the run was interrupted", self.count > 0)
        self.count += 1


def _set_handler(handler: Callable[[int, FrameType | None], None]) -> None:
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, handler)
