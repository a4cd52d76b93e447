"""The jobs that have started, and wait for a slot, for GPUs or for a fetch."""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from itertools import islice

from msgspec import Struct, field

from roost.admission.gpu_leases import GpuTicket
from roost.coordinator.decisions import Start
from roost.worker.spec import JobSecrets, JobSpec

_MAX_FETCHERS = 4


class Job(Struct):
    """An attempt at a job, from its start in the state machine to its end."""

    start: Start
    note: str
    spec: JobSpec
    secrets: JobSecrets
    needs_fetch: bool = False
    arrived: int = field(default_factory=time.time_ns)
    ticket: GpuTicket | None = None
    fetcher: int | None = None
    waiting_for: str = ""
    stop_reason: str = ""

    @property
    def is_local(self) -> bool:
        return self.spec.runner.backend == "local"

    @property
    def needs_lease(self) -> bool:
        return self.is_local and self.spec.runner.gpus > 0


class JobQueue:
    """A line for each thing that jobs wait for, in order of arrival.

    Only the front of a line is looked at, so a long one takes no more time or GPU tickets.
    """

    def __init__(self) -> None:
        self._lines: dict[str, OrderedDict[str, Job]] = {}

    def add(self, job: Job) -> None:
        self._lines.setdefault(_line_of(job), OrderedDict())[job.spec.key] = job

    def get(self, key: str) -> Job | None:
        return next((line[key] for line in self._lines.values() if key in line), None)

    def remove(self, job: Job) -> None:
        del self._lines[_line_of(job)][job.spec.key]

    def front(self, is_barred: Callable[[str], bool], most: int) -> list[Job]:
        """The jobs whose turn it is, at most `most` of a line. A barred job has none."""
        jobs: list[Job] = []
        for name, line in self._lines.items():
            free = (job for key, job in line.items() if not is_barred(key))
            jobs += islice(free, min(most, _MAX_FETCHERS) if name == "fetch" else 1)
        return sorted(jobs, key=lambda job: job.arrived)

    def newest_first(self, job: Job) -> Iterator[Job]:
        """The job's line, from its end."""
        return reversed(self._lines[_line_of(job)].values())


def _line_of(job: Job) -> str:
    if job.needs_lease:
        return f"gpu {job.spec.runner.gpu_type.lower()}"
    return "fetch" if job.needs_fetch else job.spec.runner.backend
