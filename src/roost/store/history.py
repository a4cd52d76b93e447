"""The list of runs, with a summary of each."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from roost.errors import RoostError
from roost.expressions.values import Value
from roost.store.catalogue import Catalogue
from roost.store.files import write_whole
from roost.store.home import Home
from roost.store.run_folder import RunFolder
from roost.store.view import FailureKind, RunView, Status

_SUMMARY = "summary.json"


class Measurement(Struct, frozen=True):
    run_id: str
    ref: str
    sha: str
    event: str
    job: str
    job_status: Status
    time: float
    kind: str
    data: Value


class RunSummary(Struct, frozen=True):
    """What the list of runs needs to know of one."""

    id: str
    status: Status
    title: str
    event: str
    repository: str
    ref: str
    sha: str
    created: float
    ended: float | None
    trusted: bool
    measurements: tuple[Measurement, ...]
    failure_kind: FailureKind | None
    direct: bool = False  # It is a command's, and no event's.
    resumed_from: str | None = None


class _Outcome(Struct, frozen=True, array_like=True, gc=False):
    id: str
    status: Status


def summarise(folder: RunFolder) -> RunSummary:
    """Sum a run up. An ended run's summary is cached in its folder."""
    with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
        return msgspec.json.decode((folder.path / _SUMMARY).read_bytes(), type=RunSummary)
    run = RunView.read(folder)
    status, record, event = run.status, run.record, run.record.event
    summary = RunSummary(
        id=record.id,
        status=status,
        title=record.title,
        event=event.name,
        repository=event.repository,
        ref=event.ref,
        sha=event.sha,
        created=record.created,
        ended=run.conclusion.time if run.conclusion else None,
        trusted=record.options.trusted,
        failure_kind=run.failure_kind,
        direct=record.options.direct is not None,
        resumed_from=record.resumed_from,
        measurements=tuple(
            Measurement(
                record.id,
                event.ref,
                event.sha,
                event.name,
                job.key,
                job.status,
                r.time,
                r.kind,
                r.data,
            )
            for job in run.jobs
            if not record.resumption  # Its figures are no baseline.
            for r in (job.attempt.records if job.attempt else ())
        ),
    )
    if run.is_final:
        with suppress(OSError):
            write_whole(folder.path / _SUMMARY, msgspec.json.encode(summary))
    return summary


def summaries(home: Home) -> Iterator[RunSummary]:
    """The summaries of all runs, newest first, read as they are needed. It skips damaged runs."""
    for run_id in home.run_ids():
        with suppress(RoostError):
            yield summarise(home.run(run_id))


def summaries_with(home: Home, status: Status) -> Iterator[RunSummary]:
    """As `summaries`, but a run that is known to have ended otherwise is not opened."""
    ids, catalogue = home.run_ids(), Catalogue(home, "statuses", _Outcome)
    known = {outcome.id: outcome.status for outcome in catalogue.read(ids)}
    for run_id in (run_id for run_id in ids if known.get(run_id, status) == status):
        with suppress(RoostError):
            summary = summarise(home.run(run_id))
            if summary.ended is not None and run_id not in known:
                catalogue.add(_Outcome(run_id, summary.status))
            if summary.status == status:
                yield summary
