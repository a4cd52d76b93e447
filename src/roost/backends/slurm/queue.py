"""Asks Slurm about all of the user's jobs at once, and ever more rarely while nothing changes."""

import math
import os
import time
from collections.abc import Iterable

from roost.slurm.commands import QueueEntry, SlurmError, list_queue

_QUICKEST_SECONDS, _SLOWEST_SECONDS, _BACK_OFF = 0.5, 30.0, 1.5
FOLLOW_UP_SUFFIX = "-follow-up"


class QueueWatcher:
    """The latest list of the user's jobs, and when to ask for the next."""

    def __init__(self) -> None:
        self.own_job = os.environ.get("SLURM_JOB_ID", "")  # the one that Roost itself runs in
        self.lasting_job = self.own_job  # the same, unless it ends as soon as Roost has submitted
        self.listed = 0.0  # when the list was asked for
        self.error: SlurmError | None = None  # Slurm's, until it next gives a list
        self.submitted: set[str] = set()  # the ids of the unfinished jobs of all the user's runs
        self.last_queued = self.last_started = -math.inf  # when the user last had any such job
        self._by_name: dict[str, list[QueueEntry]] = {}
        self._by_id: dict[str, QueueEntry] = {}
        self._interval = _QUICKEST_SECONDS
        self._next_request = 0.0

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_request

    def named(self, name: str) -> list[QueueEntry]:
        return self._by_name.get(name, [])

    def with_id(self, id: str) -> list[QueueEntry]:
        return [self._by_id[id]] if id in self._by_id else []

    def had_company(self, since: float) -> bool:
        """Whether a job of the user's may have been running at that time or later."""
        return self.last_started > since - 2 * _SLOWEST_SECONDS

    def ask_soon(self) -> None:
        if self.error is None:
            self._interval = _QUICKEST_SECONDS
            self._next_request = min(self._next_request, time.monotonic() + self._interval)

    def refresh(self, own_ids: Iterable[str]) -> None:
        """Ask for a new list. `own_ids` count as submitted, whether or not it has them."""
        asked = time.monotonic()
        try:
            entries = list_queue()
        except SlurmError as error:
            self.error = error
        else:
            self._by_name, self.listed, self.error = {}, asked, None
            self._by_id = {entry.id: entry for entry in entries}
            for entry in entries:
                self._by_name.setdefault(entry.name, []).append(entry)
            live = [e for e in entries if not (e.has_ended or e.name.endswith(FOLLOW_UP_SUFFIX))]
            self.submitted = {*own_ids, *(job.id for job in live if job.name.startswith("roost-"))}
            # The job that Roost itself runs in will not end and make room while Roost waits.
            if states := {job.state for job in live if job.id != self.lasting_job}:
                self.last_queued = asked
            if states - {"PENDING"}:
                self.last_started = asked
        self._next_request = time.monotonic() + self._interval
        self._interval = min(_SLOWEST_SECONDS, self._interval * _BACK_OFF)
