"""What one run's jobs took of the GPUs: when they waited for them, ran on them and held them."""

import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec import Struct

from roost.planning.runners import Placement
from roost.store.holds import Holds
from roost.store.home import Home
from roost.store.journal import JobLaunched, JobWaiting
from roost.store.lease import seconds_silent
from roost.store.run_folder import RunFolder
from roost.store.view import AttemptView, JobView, RunView
from roost.store.workflow_runs import triggered_workflows

# Earlier releases told only in its reason that a wait was for GPUs.
_WAIT_FOR_GPUS = re.compile(r"waiting for \d+ GPU")


class AttemptCharge(Struct, frozen=True, array_like=True, gc=False):
    """One attempt's times, in order. For one that never started, the last three are the same."""

    gpus: int
    queued: float
    started: float
    ended: float
    released: float  # later than `ended` if it was held after a failure
    busy: float | None = None  # the mean of its GPUs' samples, in percent


class JobCharges(Struct, frozen=True, array_like=True, gc=False):
    workflow: str
    name: str
    attempts: tuple[AttemptCharge, ...]


class RunCharges(Struct, frozen=True, omit_defaults=True, gc=False):
    """A run's line in the accounts. It has only the jobs that had GPUs, or waited for some."""

    id: str
    directory: str = ""  # decides who may read it
    repository: str = ""
    person: str = ""
    jobs: tuple[JobCharges, ...] = ()


def read_charges(folder: RunFolder) -> tuple[RunCharges, bool]:
    """The run's charges until now, and whether they are final."""
    run = RunView.read(folder)
    record, is_interrupted = run.record, run.status == "interrupted"
    # Before the attempts are read, since a keeper notes a hold's end and then removes it.
    holds = Holds(Home.of(folder)).read() if record.options.hold_seconds else []
    is_held = any(hold.runs[0] == record.id for hold in holds)
    # Without a coordinator, no job is in line.
    horizon = time.time() - (seconds_silent(folder) if is_interrupted else 0)
    entries = defaultdict[str, list[JobLaunched | JobWaiting]](list)
    for entry in folder.follow().read(wait=False):
        if isinstance(entry, JobLaunched | JobWaiting):
            entries[entry.key].append(entry)
    workflows, jobs = triggered_workflows(record), []
    for job in run.jobs:
        if attempts := tuple(_attempts(folder, job, entries[job.key], job.ended or horizon)):
            if record.options.direct:  # A sweep's jobs go under the one command.
                jobs.append(JobCharges("roost train", record.title, attempts))
            else:
                workflow = workflows.get(job.key.partition("/")[0])
                jobs.append(JobCharges(workflow.name if workflow else "", job.name, attempts))
    is_final = run.is_final and not is_held
    if not jobs:
        return RunCharges(folder.id), is_final
    event = record.event
    charges = RunCharges(
        folder.id, record.directory, event.repository, event.started_by, tuple(jobs)
    )
    return charges, is_final


def _attempts(
    folder: RunFolder, job: JobView, entries: Sequence[JobLaunched | JobWaiting], horizon: float
) -> Iterator[AttemptCharge]:
    """The charges of a job's attempts. A wait that nothing has ended lasts until `horizon`."""
    # A coordinator that takes over may launch an attempt again.
    launches = list({e.attempt: e for e in entries if isinstance(e, JobLaunched)}.values())
    waits = [
        entry.time
        for entry in entries
        if isinstance(entry, JobWaiting) and (entry.gpus or _WAIT_FOR_GPUS.match(entry.reason))
    ]
    free_since = 0.0  # when the attempt before this one was over
    for launch, following in zip(launches, [*launches[1:], None], strict=False):
        queued = next((at for at in waits if free_since <= at < launch.time), launch.time)
        replaced = following.time if following else job.ended
        attempt = AttemptView(folder.attempt(job.key, launch.attempt))
        attempt.refresh(wait=False)
        if attempt.claim:
            started = attempt.claim.time
            ended = free_since = max(started, _end_of(attempt, replaced))
            if gpus := _gpus_of(attempt, launch.runner):
                busy = attempt.usage.gpu_utilisation if attempt.usage else None
                released = max(ended, _held_until(attempt))
                yield AttemptCharge(gpus, min(queued, started), started, ended, released, busy)
        else:
            free_since = following.time if following else math.inf
            if launch.runner.gpus:
                yield _wait(queued, replaced or max(horizon, launch.time))
    if later := [at for at in waits if at >= free_since]:
        yield _wait(later[0], max(horizon, later[-1]))


def _wait(start: float, end: float) -> AttemptCharge:
    return AttemptCharge(0, start, end, end, end)


def _gpus_of(attempt: AttemptView, runner: Placement) -> int:
    assert attempt.claim
    if attempt.claim.gpu_count is not None:
        return attempt.claim.gpu_count
    return (runner.gpus or len(attempt.claim.gpus)) * runner.nodes


def _end_of(attempt: AttemptView, replaced: float | None) -> float:
    """When its last process ended. For a keeper that was killed, that is its last sign of life."""
    if attempt.cleared:
        return attempt.cleared
    last_seen = time.time() if attempt.is_alive() else attempt.folder.events.stat().st_mtime
    return min(last_seen, replaced or last_seen)


def _held_until(attempt: AttemptView) -> float:
    with suppress(FileNotFoundError, ValueError):
        return float(attempt.folder.held_until.read_text())
    return 0
