"""Adds charges up over a period: in all, and by repository, workflow, job and person."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from msgspec import Struct

from roost.accounting.charges import JobCharges, RunCharges
from roost.accounting.period import Period
from roost.times import timestamp

Grouping: TypeAlias = Literal["repository", "workflow", "job", "person"]
# What tells the rows of each apart. Two repositories may each have a workflow named CI.
NAMED_BY: dict[Grouping, tuple[Grouping, ...]] = {
    "repository": ("repository",),
    "workflow": ("repository", "workflow"),
    "job": ("repository", "workflow", "job"),
    "person": ("person",),
}
_HOUR = 3600


class Row(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The figures of all jobs that have these names."""

    repository: str | None = None
    workflow: str | None = None
    job: str | None = None
    person: str | None = None
    jobs: int
    gpu_hours: float
    held_gpu_hours: float  # of those, in holds after a failure
    measured_gpu_hours: float  # of those, in attempts that have samples
    idle_share: float | None  # of the measured hours, from 0 to 1
    queue_seconds: float


class Account(Struct, frozen=True):
    """The totals of a period. Each grouping has its largest row first."""

    since: str | None
    until: str | None
    total: Row
    by: dict[Grouping, list[Row]]


class _Sum(Struct, gc=False):
    """Seconds, all but the queue's multiplied by the number of GPUs."""

    jobs: int = 0
    gpu: float = 0
    held: float = 0
    measured: float = 0
    idle: float = 0
    queue: float = 0

    def add_job(self, job: JobCharges, period: Period) -> None:
        self.jobs += 1
        for attempt in job.attempts:
            running = attempt.gpus * period.part_of(attempt.started, attempt.ended)
            held = attempt.gpus * period.part_of(attempt.ended, attempt.released)
            self.gpu += running + held
            self.held += held
            self.queue += period.part_of(attempt.queued, attempt.started)
            if attempt.busy is not None:
                self.measured += running + held
                self.idle += running * (1 - attempt.busy / 100) + held

    def add(self, other: "_Sum") -> None:
        self.jobs += other.jobs
        self.gpu += other.gpu
        self.held += other.held
        self.measured += other.measured
        self.idle += other.idle
        self.queue += other.queue

    def row(self, names: Iterable[tuple[str, str]] = ()) -> Row:
        return Row(
            **dict(names),
            jobs=self.jobs,
            gpu_hours=self.gpu / _HOUR,
            held_gpu_hours=self.held / _HOUR,
            measured_gpu_hours=self.measured / _HOUR,
            idle_share=self.idle / self.measured if self.measured else None,
            queue_seconds=self.queue,
        )


def add_up(
    runs: Iterable[RunCharges],
    period: Period,
    groupings: Sequence[Grouping] = tuple(NAMED_BY),
    repository: str = "",
    person: str = "",
) -> Account:
    """The account of the runs, or of those of one repository or person, named in any case."""
    repository, person = repository.lower(), person.lower()
    finest, total = defaultdict[tuple[str, ...], _Sum](_Sum), _Sum()
    for run in runs:
        if repository in ("", run.repository.lower()) and person in ("", run.person.lower()):
            for job in run.jobs:
                if period.part_of(job.attempts[0].queued, job.attempts[-1].released):
                    finest[run.repository, job.workflow, job.name, run.person].add_job(job, period)
    for part in finest.values():
        total.add(part)
    return Account(
        since=timestamp(period.since) if period.since > Period().since else None,
        until=timestamp(period.until) if period.until < Period().until else None,
        total=total.row(),
        by={grouping: _rows(finest, NAMED_BY[grouping]) for grouping in groupings},
    )


def _rows(finest: dict[tuple[str, ...], _Sum], columns: tuple[Grouping, ...]) -> list[Row]:
    places = [list(NAMED_BY).index(column) for column in columns]
    sums = defaultdict[tuple[str, ...], _Sum](_Sum)
    for names, part in finest.items():
        sums[tuple(names[place] for place in places)].add(part)
    largest_first = sorted(sums.items(), key=lambda item: (-item[1].gpu, item[0]))
    return [part.row(zip(columns, names, strict=True)) for names, part in largest_first]
