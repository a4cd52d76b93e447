"""The state of a run: workflows hold jobs, jobs hold legs, and a leg may hold a called workflow."""

from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import Struct

from roost.expressions.values import Object
from roost.planning.conditions import Conclusion, JobResult
from roost.planning.legs import Concurrency, LegPlan
from roost.planning.matrix import Strategy
from roost.store.journal import JobListed
from roost.workflow.model import Job, Workflow
from roost.workflow.nodes import Scalar
from roost.workflow.resolver import Resolver


class WorkflowState(Struct, eq=False, repr_omit_defaults=True):
    """One workflow, as triggered or as called."""

    key: str  # ends in "/"
    model: Workflow
    contexts: Object
    secrets: dict[str, str]
    caller: "LegState | None" = None
    jobs: "dict[str, JobState]" = {}
    results: dict[str, JobResult] = {}
    concurrency: Concurrency | None = None
    entered: bool = False
    cancelled: str = ""  # why
    forced: bool = False
    status: Conclusion | None = None

    def cache_mode(self, job: Job) -> str:
        """The `cache-mode` of one of its jobs, or else of the nearest caller that has one."""
        if job.cache_mode or not self.caller:
            return job.cache_mode
        return self.caller.owner.workflow.cache_mode(self.caller.owner.job)

    def groups_held(self) -> Iterator[str]:
        """The concurrency groups of this workflow and of all that called it."""
        if self.concurrency:
            yield self.concurrency.group.lower()
        if self.caller:
            if self.caller.concurrency:
                yield self.caller.concurrency.group.lower()
            yield from self.caller.owner.workflow.groups_held()


class JobState(Struct, eq=False):
    """One job of a workflow, before and after it expands into legs."""

    workflow: WorkflowState
    job: Job
    unmet: set[str]  # needs that have not ended
    dependents: "list[JobState]" = []
    strategy: Strategy | None = None
    legs: "list[LegState]" = []
    outputs: dict[str, str] = {}
    follows_new_work: bool = False  # so a rerun cannot keep its earlier result
    did_new_work: bool = False

    @property
    def key(self) -> str:
        return self.workflow.key + self.job.id

    def listing(self, name: str = "", key: str = "", matrix: Object | None = None) -> JobListed:
        """The journal entry that lists the job, or with `key` one of its legs."""
        job, workflow, caller = self.job, self.workflow, self.workflow.caller
        name = name or (job.name.text if isinstance(job.name, Scalar) else job.id)
        above = caller.key if caller else ""
        return JobListed(
            key=key or self.key,
            id=f"{caller.listing.id}/{job.id}" if caller else job.id,
            name=f"{caller.listing.name} / {name}" if caller else name,
            workflow=workflow.model.path,
            line=job.span.line,
            parent=above if key in ("", self.key) else self.key,
            needs=tuple(workflow.key + need.id for need in workflow.model.needed_by(job)),
            matrix=matrix,
        )


class LegState(Struct, eq=False):
    """One combination of a matrix, or the whole of a job that has none."""

    owner: JobState
    listing: JobListed
    resolver: Resolver
    # queued: behind max-parallel. gated: behind its concurrency group.
    stage: Literal["queued", "gated", "running", "ended"] = "queued"
    is_held_back: bool = False  # It was said to wait for max-parallel.
    concurrency: Concurrency | None = None
    plan: LegPlan | None = None
    callee: WorkflowState | None = None
    result: Conclusion = "skipped"  # as dependents see it, after continue-on-error

    @property
    def key(self) -> str:
        return self.listing.key


def worst(results: Iterable[object]) -> Conclusion:
    present = set(results)
    order: tuple[Conclusion, ...] = ("failure", "cancelled", "success")
    return next((result for result in order if result in present), "skipped")
