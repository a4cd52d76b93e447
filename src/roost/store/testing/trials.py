"""Finds the jobs of all runs whose results say something about tests, without opening each run.

Such a job is a *trial*. Trials are compared only within one *project*: a served repository, or
the local runs of one.
"""

import math
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from roost.planning.event import Event
from roost.store.catalogue import Catalogue
from roost.store.home import Home
from roost.store.record import RunRecord
from roost.store.run_folder import RunFolder
from roost.store.testing.results import StoredResults
from roost.store.view import JobView, RunView

# Only these test a branch as it is. The others have its name, but are about something else.
_OF_A_BRANCH = ("push", "schedule", "workflow_dispatch", "repository_dispatch", "workflow_run")


class Trial(Struct, frozen=True, array_like=True, gc=False):
    """One leg of one run."""

    leg: str  # the same in every run: see `leg_of`
    key: str
    name: str
    attempt: int
    tree: str
    has_results: bool
    has_failures: bool
    branch: str  # whose state it shows, if any
    number: int  # of its workflow's run, which a rerun keeps


class RunTrials(Struct, frozen=True, array_like=True, gc=False):
    """A run's line in the catalogue."""

    id: str
    directory: str
    is_served: bool
    repository: str
    sha: str
    before: str  # the commit that a push has replaced
    is_overtaken: bool
    default_branch: str
    outsider: str  # empty if the run is trusted
    trials: tuple[Trial, ...]

    @property
    def project(self) -> str:
        """Clones of one repository share a history. Folders that merely have one name do not."""
        is_unnamed = self.repository.startswith("local/")
        return self.directory if self.is_served or is_unnamed else self.repository

    def results_of(self, home: Home, trial: Trial) -> StoredResults:
        return StoredResults(home.run(self.id).attempt(trial.key, trial.attempt))


def all_trials(home: Home) -> list[RunTrials]:
    """The stored runs that have trials, newest first."""
    return [line for line in Catalogue(home, "trials", RunTrials).lines(_read) if line.trials]


def _read(folder: RunFolder) -> tuple[RunTrials, bool]:
    run = RunView(folder)
    if is_evidence := _is_evidence(run.record):
        run.refresh(wait=False)
    return trials_of(run), run.is_final or not is_evidence


def trials_of(run: RunView) -> RunTrials:
    record, event = run.record, run.record.event
    pull = event.read("pull_request", "number")
    return RunTrials(
        id=record.id,
        directory=record.directory,
        is_served=record.is_of_a_forge,
        repository=event.repository,
        sha=event.sha,
        before=event.read("before"),
        is_overtaken=record.options.overtaken,
        default_branch=event.read("repository", "default_branch"),
        outsider="" if record.options.trusted else pull or event.ref,
        trials=tuple(_trials(run)) if _is_evidence(record) else (),
    )


def leg_of(run: RunView, job: JobView) -> str:
    """The job's workflow, id and matrix values, with its callers'. A key has only a leg's place."""
    lineage = run.lineage(job)
    parts = [lineage[0].workflow, job.listing.id, *(one.matrix for one in lineage if one.matrix)]
    return msgspec.json.encode(parts, order="sorted").decode()


def tree_of(event: Event, checked_out: list[str]) -> str:
    """Names the code that a job tested. That is the event's tree, unless it may have had more."""
    trees = checked_out or [event.tree or event.sha]
    return " ".join(filter(None, [*trees, event.other_code]))


def branch_shown_by(record: RunRecord) -> str:
    """The branch whose state the run shows, if there is one."""
    event = record.event
    if event.name not in _OF_A_BRANCH or not event.ref.startswith("refs/heads/"):
        return ""
    is_its_own = record.options.trusted and event.standing == "tip" and not event.has_edits
    return event.ref.removeprefix("refs/heads/") if is_its_own and _is_evidence(record) else ""


def _is_evidence(record: RunRecord) -> bool:
    """Whether the run's jobs ran whole on one tree. A run that has no `tree` kept no tests."""
    is_partial = record.resumption or record.options.adaptations.skip_steps
    return bool(record.event.tree) and not (is_partial or record.options.direct)


def _trials(run: RunView) -> Iterator[Trial]:
    record, event = run.record, run.record.event
    branch = branch_shown_by(record)
    numbers = {workflow.path: workflow.numbers.number for workflow in record.workflows}
    for job in run.jobs:
        if not (job.attempt and job.conclusion) or job.failure_kind == "infrastructure":
            continue
        outline = StoredResults(job.attempt.folder).outline
        tree = tree_of(event, outline.trees if outline else [])
        shows_branch = branch and tree == event.tree and job.status != "cancelled"
        # A job that passes all its steps has no failing test, though it may name none.
        has_passed = shows_branch and all(step.outcome == "success" for step in job.steps)
        if outline or (has_passed and job.status == "success"):
            yield Trial(
                leg=leg_of(run, job),
                key=job.key,
                name=job.name,
                attempt=job.attempt_number,
                tree=tree,
                has_results=outline is not None,
                has_failures=bool(outline and outline.has_failures),
                branch=branch if shows_branch else "",
                number=numbers.get(run.lineage(job)[0].workflow, 0),
            )


def newest_first(trials: Iterable[tuple[RunTrials, Trial]]) -> list[tuple[RunTrials, Trial]]:
    """One leg's trials on one branch, in the order of their commits.

    Neither a rerun nor a late webhook makes an old commit the newest.
    """
    ordered = sorted(trials, key=lambda pair: (pair[1].number, pair[0].id), reverse=True)
    replaced_at = {run.before: trial.number for run, trial in ordered}

    def place(pair: tuple[RunTrials, Trial]) -> float:
        run, number = pair[0], pair[1].number
        return min(number, replaced_at.get(run.sha, math.inf) - 0.5) if run.is_overtaken else number

    return sorted(ordered, key=place, reverse=True)
