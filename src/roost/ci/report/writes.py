"""Makes a repository's writes to the forge, the most important first, as the budget allows."""

import math
import time
from collections.abc import Callable, Sequence

from msgspec import Struct

from roost.ci import log
from roost.ci.state.repository import ServedRepository
from roost.ci.state.write_budget import LaterError, Priority
from roost.forges.base import RefusedError, UnavailableError
from roost.forges.payloads import PayloadError

_SECONDS_OF_WRITING = 3  # Then the repository's other tasks get their turn.
_SECONDS_AFTER_REFUSAL = 60
_SECONDS_BETWEEN_COMPLAINTS = 60
_DAYS_OF_REFUSALS = 7
_SHORT_LINE = 10


class Write(Struct, frozen=True):
    """One request that changes something on the forge."""

    priority: Priority
    subject: str  # If the forge refuses one write, it would refuse the others of that subject.
    send: Callable[[], None]


class Writer:
    """Sends what it can, and keeps no queue: its caller offers the rest again, if still wanted."""

    def __init__(self, repo: ServedRepository) -> None:
        self._repo = repo
        self._refused: dict[str, float] = {}  # when, by subject
        self._failed = ""  # the subject of the last write that the forge broke down at
        self._complained = -math.inf

    def gives_up_on(self, subject: str, created: float) -> bool:
        """Whether the forge refuses these writes, and has had long enough to take them."""
        if subject not in self._refused or time.time() - created < _DAYS_OF_REFUSALS * 86400:
            return False
        log.warning("%s: giving up on %s", self._repo.name, subject)
        return True

    def send(self, writes: Sequence[Write]) -> float:
        """Make the writes that are allowed now. Returns the seconds until the next may be."""
        subjects = {write.subject for write in writes}
        self._refused = {s: when for s, when in self._refused.items() if s in subjects}
        began, wait, stopped = time.monotonic(), math.inf, len(Priority)
        for position, write in enumerate(self._in_order(writes)):
            refused = self._refused.get(write.subject)
            # Trying again must not use up what other writes need.
            priority = Priority.PROGRESS if refused else write.priority
            if priority >= stopped or (refused and time.time() - refused < _SECONDS_AFTER_REFUSAL):
                continue
            if time.monotonic() - began > _SECONDS_OF_WRITING:
                return 0
            try:
                self._send(write, priority)
            except LaterError as later:
                wait, stopped = min(wait, later.seconds), priority
                self._complain(later, len(writes) - position)
        return wait

    def _in_order(self, writes: Sequence[Write]) -> list[Write]:
        """By priority, except that a few results keep their order: jobs before their workflow."""
        is_short = sum(write.priority < Priority.PROGRESS for write in writes) <= _SHORT_LINE
        first = Priority.DETAIL if is_short else Priority.RESULT
        return sorted(writes, key=lambda w: (w.subject == self._failed, max(w.priority, first)))

    def _send(self, write: Write, priority: Priority) -> None:
        try:
            with self._repo.budget.spend(self._repo.name, priority):
                write.send()
        except (RefusedError, PayloadError) as error:
            # Mostly a token that lacks a permission, which someone can put right.
            self._refused[write.subject] = time.time()
            log.warning("%s; will try again for up to %d days", error, _DAYS_OF_REFUSALS)
        except UnavailableError:
            self._failed = write.subject
            raise
        else:
            self._refused.pop(write.subject, None)
            self._failed = "" if write.subject == self._failed else self._failed

    def _complain(self, later: LaterError, count: int) -> None:
        if later.limit and time.monotonic() - self._complained > _SECONDS_BETWEEN_COMPLAINTS:
            self._complained = time.monotonic()
            log.info(
                "%s: %s are used, so statuses and comments wait for the forge's rate limit "
                "(%d of them, the next for up to %d s); results go first",
                *(self._repo.name, later.limit, count, math.ceil(later.seconds)),
            )
