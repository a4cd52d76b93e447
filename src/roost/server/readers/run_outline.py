"""What a run's page and its jobs' pages share: its jobs, failures first, its cancels and reruns."""

from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from roost.server.job_names import JobName, job_names
from roost.server.readers.cancels import Cancels
from roost.store.events import Annotated
from roost.store.reruns import Origin, earlier_run, earlier_run_id, origins, reruns_of
from roost.store.view import JobView, RunView, StepView

_RANKS = {"failure": 0, "cancelled": 1}  # The other jobs follow, in the order of their workflow.


class ShownJob(Struct, frozen=True):
    """A job or leg that has no others under it."""

    view: JobView
    name: JobName
    workflow: str  # its name, where the run has several
    origin: Origin | None  # of a kept job

    @property
    def key(self) -> str:
        return self.view.key

    @property
    def ran(self) -> JobView:
        """The view that has its steps, which for a kept job is an earlier run's."""
        return self.origin.job if self.origin and self.origin.job else self.view

    @property
    def title(self) -> str:
        return f"{self.workflow} / {self.name}" if self.workflow else str(self.name)

    @property
    def annotations(self) -> list[Annotated]:
        return self.ran.attempt.annotations if self.ran.attempt else []

    @property
    def failed_step(self) -> StepView | None:
        return self.ran.failed_step

    @property
    def first_error(self) -> Annotated | None:
        """The first error of the step that failed."""
        step = self.failed_step
        own = (note for note in self.annotations if step and note.step == step.number)
        return next((note for note in own if note.level == "error"), None)


class ShownWorkflow(Struct, frozen=True):
    id: str
    name: str
    roots: list[JobView]  # its own jobs, each with its legs and callees under it
    jobs: list[ShownJob]

    @property
    def has_failed(self) -> bool:
        return any(job.view.status == "failure" for job in self.jobs)


def rank(jobs: Iterable[JobView]) -> int:
    """Where these jobs belong among others: the lowest has a failure."""
    return min([len(_RANKS), *(_RANKS[job.status] for job in jobs if job.status in _RANKS)])


def failures_first(jobs: Iterable[ShownJob]) -> list[ShownJob]:
    """In a rerun, the jobs that ran again then come before those that it kept."""
    return sorted(jobs, key=lambda job: (rank([job.view]), job.origin is not None))


class RunOutline:
    """A run, arranged for its pages."""

    def __init__(self, run: RunView) -> None:
        self.run = run
        self.workflows = sorted(_workflows(run), key=lambda w: rank(job.view for job in w.jobs))
        self.jobs = failures_first(job for workflow in self.workflows for job in workflow.jobs)
        self.by_key = {job.key: job for job in self.jobs}
        self.failures = [job for job in self.jobs if job.view.status == "failure"]
        self.cancels = Cancels.of(run)
        self.earlier_id, self.earlier = earlier_run_id(run.record), earlier_run(run)
        self.reruns = reruns_of(run)


def _workflows(run: RunView) -> Iterable[ShownWorkflow]:
    roots: dict[str, list[JobView]] = {}
    for job in run.by_key.values():
        if not job.listing.parent:
            roots.setdefault(job.listing.workflow, []).append(job)
    names, kept = {w.path: w.name for w in run.record.workflows if w.path in roots}, origins(run)
    uses = Counter(names.values())
    for path, own in roots.items():
        name = names.get(path, path)
        if uses[name] > 1:
            name += f" ({path.rpartition('/')[2]})"
        named = {key: each for root in own for key, each in job_names(root).items()}
        jobs = (
            ShownJob(leaf, named[leaf.key], name if len(roots) > 1 else "", kept.get(leaf.key))
            for root in own
            for leaf in root.leaves()
        )
        yield ShownWorkflow(own[0].key.partition("/")[0], name, own, failures_first(jobs))
