"""When training must be warned and ended: by the nearest time limit, or sooner by a signal."""

import math
import signal
from collections.abc import Mapping

_LONGEST_RESERVE = 15.0
_LONGEST_GRACE = 5.0


class Limits:
    """The deadlines of a training job, on the monotonic clock.

    warning ─────────── TERM ── KILL ── teardown, --post ── limit
    """

    def __init__(
        self, limits: Mapping[str, float], warn_before: float, has_post: bool, now: float
    ) -> None:
        self._warn_before, self._has_post = warn_before, has_post
        self.cause = min(limits, key=limits.__getitem__, default="")
        self.end = limits.get(self.cause, math.inf)
        # A job warned as it starts would never train, however often it was requeued.
        self.window = warn_before if warn_before < self.end - now else max(self.end - now, 0) / 2
        self.warn_at = self.end - self.window
        self.term_at, self.kill_at = self._ending(self.end, self.window)
        self.cancelled = self.signalled = self.preempted = self.signalled_by_user = False

    def on_signal(self, number: int, now: float) -> None:
        if number in (signal.SIGINT, signal.SIGHUP):
            self.cancelled = True
            return
        self.signalled = True
        self.preempted |= number == signal.SIGTERM
        self.signalled_by_user |= number != signal.SIGTERM
        if now < self.warn_at:
            self.cause = "preemption (SIGTERM)" if self.preempted else signal.Signals(number).name
            self.warn_at = now
            self.shorten(self._warn_before, now)

    def shorten(self, seconds: float, now: float) -> None:
        """Fit TERM, KILL and the teardown into that much time, unless they are due sooner."""
        term_at, kill_at = self._ending(now + seconds, seconds)
        self.term_at, self.kill_at = min(self.term_at, term_at), min(self.kill_at, kill_at)

    def _ending(self, end: float, window: float) -> tuple[float, float]:
        reserve = window / 4 if self._has_post else min(window / 4, _LONGEST_RESERVE)
        return end - reserve, end - reserve + min(reserve / 2, _LONGEST_GRACE)
