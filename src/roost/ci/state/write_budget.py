"""Keeps the statuses and comments of all a forge's repositories within its limits."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path

from msgspec import Struct

from roost.ci.state.json_store import JsonStore
from roost.forges.base import NotSentError, WriteLimits

_SECONDS_IN_LINE = 2  # A repository that has not asked for so long is busy, and loses its place.
_SECONDS_FOR_A_TURN = 0.1
_MARGIN_SECONDS = 1  # The forge counts a request when it arrives.


class Priority(IntEnum):
    """How much a write matters. The lower ones go first."""

    RESULT = 0  # a workflow's result, the comment of an ended run, the answer to a command
    DETAIL = 1  # a job's result, or that a workflow has begun
    PROGRESS = 2  # what a later write replaces, and whatever a stranger can cause


# How full a limit may be for a write of each priority. The rest is kept for those before it.
_SHARES_OF_A_MINUTE = (1, 0.9, 0.75)
_SHARES_OF_AN_HOUR = (1, 0.9, 0.5)


class LaterError(Exception):
    """A write must wait. `limit` names the limit that it has reached, if that is why."""

    def __init__(self, seconds: float, limit: str = "") -> None:
        self.seconds, self.limit = seconds, limit


class _Spent(Struct, frozen=True):
    times: list[float]


class _Place(Struct, frozen=True, order=True):
    priority: Priority
    since: float
    asked: float


class WriteBudget:
    """Says whether a write may be made now, to any thread, and never sleeps.

    The times of the last hour's writes are on disk, so a restart brings no new allowance.
    """

    def __init__(self, file: Path, limits: WriteLimits) -> None:
        self._store, self._name = JsonStore(file.parent, _Spent), file.name
        self._limits = limits
        self._lock = threading.Lock()
        self._times = (self._store.get(self._name) or _Spent([])).times
        self._line: dict[str, _Place] = {}  # the repositories that wait for the gap to pass
        self._expected: dict[str, int] = {}

    def expect(self, repository: str, results: int) -> None:
        """Keep room for the results that a repository has yet to write."""
        with self._lock:
            self._expected[repository] = results

    @contextmanager
    def spend(self, repository: str, priority: Priority) -> Iterator[None]:
        """Count the one write that the block makes, or raise LaterError."""
        with self._lock:
            began = time.time()
            # No time may lie ahead, even if the clock has been set back.
            recent = (min(t, began) for t in self._times if t > began - 3600 - _MARGIN_SECONDS)
            self._times = sorted(recent)
            self._check_limits(priority, began)
            self._check_turn(repository, priority, began)
            if self._limits.per_minute or self._limits.per_hour:
                self._store.put(self._name, _Spent([*self._times, began]))
            self._times.append(began)
        is_sent = True
        try:
            yield
        except NotSentError:
            is_sent = False
            raise
        finally:
            with self._lock:  # It may have arrived as late as now.
                if began in self._times:
                    self._times.remove(began)
                if is_sent:
                    self._times.append(time.time())

    def _check_limits(self, priority: Priority, now: float) -> None:
        kept = sum(self._expected.values()) if priority == Priority.PROGRESS else 0
        hour, minute = self._limits.per_hour, self._limits.per_minute
        kept_now = min(kept, minute // 3)  # Most of them come in later minutes.
        for limit, unit, seconds, share, taken in (
            (hour, "an hour", 3600, _SHARES_OF_AN_HOUR[priority], kept),
            (minute, "a minute", 60, _SHARES_OF_A_MINUTE[priority], kept_now),
        ):
            ends = [end for t in self._times if (end := t + seconds + _MARGIN_SECONDS) > now]
            room = max(1, int(limit * share)) - taken
            if limit and len(ends) >= room:
                wait = ends[-room] - now if room > 0 else seconds
                raise LaterError(wait, f"{len(ends)} of {limit} writes {unit}")

    def _check_turn(self, repository: str, priority: Priority, now: float) -> None:
        line = {n: p for n, p in self._line.items() if 0 <= now - p.asked < _SECONDS_IN_LINE}
        since = line[repository].since if repository in line else now
        self._line = line | {repository: _Place(priority, since, now)}
        if self._times and (wait := self._times[-1] + self._limits.gap - now) > 0:
            raise LaterError(wait)
        if self._line[repository] > min(self._line.values()):
            raise LaterError(_SECONDS_FOR_A_TURN)
        del self._line[repository]
