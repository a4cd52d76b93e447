"""The throughput figures that runs have recorded, each with what it may be compared with."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from roost.store.catalogue import Catalogue
from roost.store.home import Home
from roost.store.run_folder import RunFolder
from roost.store.view import JobView, RunView
from roost.store.workflow_runs import triggered_workflows
from roost.training.measure.code import Code, code_of

_Rate = Annotated[float, Meta(ge=0, le=1e30)]


class Recorded(Struct, frozen=True, gc=False):
    """What a step reports."""

    value: _Rate
    unit: str
    series: str
    margin: _Rate | None = None


class Leg(Struct, frozen=True, array_like=True, gc=False):
    """What measured a figure, in terms that hold from run to run. A job's key does not."""

    workflow: str  # its path; empty for a `roost train` outside one
    job: str  # its id, after those of the jobs that call it
    matrix: str  # its values and those of its callers
    repeat: int = 0  # how often its job has measured the same series before

    def __str__(self) -> str:
        job = f"{self.workflow.rpartition('/')[2]} / {self.job}" if self.workflow else "roost train"
        matrix = f" ({self.matrix})" if self.matrix else ""
        return job + matrix + (f", measurement {self.repeat + 1}" if self.repeat else "")

    def counterpart(self, measured: Collection["Leg"], beside: Collection["Leg"]) -> "Leg":
        """The leg that gives this one its baseline, among those that the base branch has measured.

        That is itself, unless it runs only off that branch and just one other could stand for it.
        None can that runs `beside` it.
        """
        jobs = {(leg.workflow, leg.job) for leg in (self, *beside)}
        alike = [
            leg
            for leg in measured
            if (leg.matrix, leg.repeat) == (self.matrix, self.repeat)
            and (leg.workflow, leg.job) not in jobs
        ]
        return alike[0] if len(alike) == 1 and self not in measured else self


class Figure(Struct, frozen=True, array_like=True, gc=False):
    recorded: Recorded
    leg: Leg
    key: str  # of its job
    step: int
    time: float
    has_passed: bool  # whether its job succeeded


class MeasuredRun(Struct, frozen=True, omit_defaults=True, gc=False):
    """A run's line in the catalogue of figures. One that has none has only its id."""

    id: str
    figures: tuple[Figure, ...] = ()
    directory: str = ""  # decides who may read it
    repository: str = ""
    ref: str = ""
    sha: str = ""
    branch: str = ""  # for a pull request, its head
    default_branch: str = ""
    subject: str = ""
    code: Code = Code("")
    is_off_ref: bool = False  # Its code may be a pull request's, a fork's or a detached commit's.

    def stands_for(self, ref: str) -> bool:
        """Whether it measured a commit of that ref, just as it is."""
        return self.ref == ref and not self.is_off_ref and self.code.has_edits is False


def measured_runs(home: Home) -> Iterator[MeasuredRun]:
    """The runs that have figures, newest first."""
    lines = Catalogue(home, "throughput", MeasuredRun).lines(_read)
    return (run for run in lines if run.figures)


def _read(folder: RunFolder) -> tuple[MeasuredRun, bool]:
    run = RunView.read(folder)
    # A resumed run's steps ran on several versions of the code.
    has_figures = not run.record.resumption and any(figures_of(run, job) for job in run.jobs)
    return describe(run) if has_figures else MeasuredRun(folder.id), run.is_final


def describe(run: RunView) -> MeasuredRun:
    record, event = run.record, run.record.event
    is_proposal = event.name.startswith("pull_request") or bool(event.other_code)
    return MeasuredRun(
        id=run.folder.id,
        figures=tuple(figure for job in run.jobs for figure in figures_of(run, job)),
        directory=record.directory,
        repository=event.repository,
        ref=event.ref,
        sha=event.sha,
        branch=event.branch,
        default_branch=event.read("repository", "default_branch"),
        subject=event.subject,
        code=code_of(run.folder, record),
        is_off_ref=is_proposal or not record.options.trusted or event.standing == "off",
    )


def figures_of(run: RunView, job: JobView) -> list[Figure]:
    """Those of the job's newest attempt, without malformed ones."""
    figures, seen = [], Counter[tuple[str, str]]()
    for event in job.attempt.records if job.attempt else ():
        if event.kind == "throughput":
            with suppress(msgspec.ValidationError):
                data = msgspec.convert(event.data, Recorded)
                leg = leg_of(run, job, seen[data.series, data.unit])
                has_passed = job.status == "success"
                figures.append(Figure(data, leg, job.key, event.step, event.time, has_passed))
                seen[data.series, data.unit] += 1
    return figures


def leg_of(run: RunView, job: JobView, repeat: int = 0) -> Leg:
    matrices = (sorted((listing.matrix or {}).items()) for listing in run.lineage(job))
    values = (f"{name}: {_as_text(value)}" for matrix in matrices for name, value in matrix)
    workflow = triggered_workflows(run.record).get(job.key.partition("/")[0])
    path = workflow.path if workflow and not run.record.options.direct else ""
    return Leg(path, job.listing.id, ", ".join(values), repeat)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.15g}"
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)
