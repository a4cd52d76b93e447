"""The jobs that have started, and wait for a slot, for a lease or for a fetch."""

import time
from collections import OrderedDict
from collections.abc import Callable
from itertools import islice, pairwise, takewhile
from typing import TYPE_CHECKING

from msgspec import Struct, field

from roost.coordinator.decisions import Start
from roost.coordinator.fetching import MAX_FETCHERS, Fetch
from roost.coordinator.local_resources import needs_lease
from roost.store.holds import Hold
from roost.store.journal import Cause
from roost.worker.spec import JobSecrets, JobSpec

if TYPE_CHECKING:
    from roost.coordinator.reservation import Reservation

_MOST_LINES = 8  # The front of each may have tickets, which take file descriptors.


class Job(Struct):
    """An attempt at a job, from its start in the state machine to its end."""

    start: Start
    note: str
    spec: JobSpec
    secrets: JobSecrets
    needs_fetch: bool = False
    hold: Hold | None = None  # that it is to run in
    arrived: int = field(default_factory=time.time_ns)
    line: str = ""
    reservation: "Reservation | None" = None
    fetch: Fetch | None = None
    waiting_for: str = ""
    cause: Cause = ""
    stop_reason: str = ""

    @property
    def is_local(self) -> bool:
        return self.spec.runner.backend == "local"

    @property
    def is_cpu_job(self) -> bool:
        return self.is_local and not self.spec.runner.gpus

    def add_note(self, note: str) -> None:
        self.note = "; ".join(filter(None, (self.note, note)))


class JobQueue:
    """A line for each thing that jobs wait for, in order of arrival.

    Only the front of a line is looked at, so a long one takes no more time or tickets.
    """

    def __init__(self) -> None:
        self._lines: dict[str, OrderedDict[str, Job]] = {}

    def __bool__(self) -> bool:
        return bool(self._lines)

    def add(self, job: Job) -> None:
        job.line = _line_of(job)
        is_one_too_many = job.line not in self._lines and len(self._lines) >= _MOST_LINES
        if is_one_too_many and needs_lease(job.spec.runner) and not job.hold:
            job.line = "any other lease"
        self._lines.setdefault(job.line, OrderedDict())[job.spec.key] = job

    def get(self, key: str) -> Job | None:
        return next((line[key] for line in self._lines.values() if key in line), None)

    def remove(self, job: Job) -> None:
        del self._lines[job.line][job.spec.key]
        if not self._lines[job.line]:
            del self._lines[job.line]

    def front(self, is_barred: Callable[[str], bool], most: int) -> list[Job]:
        """The jobs whose turn it is, at most `most` of a line. A barred job has none."""
        jobs: list[Job] = []
        for name, line in self._lines.items():
            free = (job for key, job in line.items() if not is_barred(key))
            jobs += islice(free, min(most, MAX_FETCHERS) if name == "fetch" else 1)
        return sorted(jobs, key=lambda job: job.arrived)

    def without_reason(self, front: Job) -> list[tuple[Job, Job]]:
        """The jobs at the end of its line that have no reason yet, each with the one before it."""
        pairs = pairwise(reversed(self._lines[front.line].values()))
        return list(takewhile(lambda pair: not pair[0].waiting_for, pairs))[::-1]


def _line_of(job: Job) -> str:
    if job.hold:
        return "hold"
    if needs_lease(runner := job.spec.runner):
        return f"{runner.gpus} {runner.gpu_type.lower()} {runner.cpus} {runner.memory}"
    return "fetch" if job.needs_fetch else job.spec.runner.backend
