"""`metrics/`: the last value of each metric that a job has reported, in a file for each job.

A file is replaced whole and outlasts the job's attempts, so it does not grow with the job's length.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self, TypeAlias

import msgspec
from msgspec import Struct

from roost.expressions.json_text import to_json
from roost.expressions.values import Object, Value, to_string
from roost.store.files import fresh, list_folder, write_whole
from roost.store.run_folder import AttemptFolder, RunFolder, job_folder_name
from roost.store.view import JobView, JournalView

# JSON has no numbers for the last three.
Metric: TypeAlias = int | float | Literal["nan", "inf", "-inf"]


class JobMetrics(Struct, frozen=True):
    run: str  # that reported them. `roost rerun --failed` inherits the earlier run's files.
    values: dict[str, Metric]


class MetricsFile(Struct, frozen=True):
    """Where one job's metrics are kept."""

    run: RunFolder
    job_folder: str

    @classmethod
    def of(cls, attempt: AttemptFolder) -> Self:
        return cls(RunFolder(attempt.path.parents[2]), attempt.path.parent.name)

    @property
    def path(self) -> Path:
        return self.run.metrics / f"{self.job_folder}.json"

    def read(self, inherited: bool = False) -> dict[str, Metric]:
        """What this run's job has reported, or with `inherited` also an earlier run's."""
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            stored = msgspec.json.decode(fresh(self.path).read_bytes(), type=JobMetrics)
            if inherited or stored.run == self.run.id:
                return stored.values
        return {}

    def write(self, values: dict[str, Metric]) -> None:
        fresh(self.run.metrics).mkdir(exist_ok=True)
        write_whole(self.path, msgspec.json.encode(JobMetrics(self.run.id, values)))


def metrics_by_job(run: JournalView) -> dict[str, dict[str, Metric]]:
    """The last metrics of the jobs that have any, by key."""
    if not (names := set(list_folder(run.folder.metrics))):
        return {}
    found = {}
    for job in run.jobs:
        file = MetricsFile(run.folder, job_folder_name(job.key))
        is_kept = job.status == "success" and not job.attempts
        if file.path.name in names and (values := file.read(inherited=is_kept)):
            found[job.key] = values
    return found


class MetricsRow(Struct, frozen=True):
    job: JobView
    parameters: list[str]
    metrics: list[str]


class MetricsTable(Struct, frozen=True):
    """The legs of one job, with their matrix values and last metrics as text."""

    title: str
    parameters: list[str]
    metrics: list[str]
    rows: list[MetricsRow]


def metrics_tables(run: JournalView) -> list[MetricsTable]:
    """A table for each matrix in which a job has reported, and one for all other jobs that have."""
    reported = metrics_by_job(run)
    groups: dict[str, list[tuple[JobView, Object]]] = {}
    for job in run.jobs if reported else ():
        root, matrix = _matrix_of(run, job)
        if root or job.key in reported:
            groups.setdefault(root, []).append((job, matrix))
    tables = []
    for root, jobs in groups.items():
        parameters = _union(matrix for _, matrix in jobs)
        metrics = _union(reported.get(job.key, {}) for job, _ in jobs)
        rows = [
            MetricsRow(
                job,
                [_show_parameter(matrix.get(name)) for name in parameters],
                [_show_metric(reported.get(job.key, {}).get(name, "")) for name in metrics],
            )
            for job, matrix in jobs
        ]
        if metrics:
            title = run.by_key[root].listing.id if root else ""
            tables.append(MetricsTable(title, parameters, metrics, rows))
    return tables


def _matrix_of(run: JournalView, job: JobView) -> tuple[str, Object]:
    """The key of the outermost matrix job that this is part of, and the values that it got.

    A called workflow's jobs have those of their caller too.
    """
    root, listing = "", job.listing
    values: Object = {}
    while True:
        if listing.matrix:
            root, values = listing.parent or listing.key, listing.matrix | values
        if not (parent := run.by_key.get(listing.parent)):
            return root, values
        listing = parent.listing


def _union(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(name for group in groups for name in group))


def _show_parameter(value: Value) -> str:
    text = to_json(value) if isinstance(value, dict | list) else to_string(value)
    return " ".join(text.split())


def _show_metric(value: Metric | str) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
