"""The validated model of a workflow.

A field that may hold an expression stays a node, to be resolved once its contexts exist.
"""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from roost.workflow.events import DEFAULT_PULL_REQUEST_TYPES, PULL_REQUEST_EVENTS
from roost.workflow.nodes import Expression, Mapping, Node, Scalar, Span, Text
from roost.workflow.pins import Pins
from roost.workflow.problems import Problem
from roost.workflow.references import Reference
from roost.workflow.source import Source

StepKind = Literal["run", "uses", "wait", "wait-all", "cancel", "parallel"]
# What each `cache-mode` lets a job do with caches.
CACHE_ACCESS: dict[str, frozenset[str]] = {
    "read": frozenset({"restore"}),
    "write": frozenset({"restore", "save"}),
    "write-only": frozenset({"save"}),
    "none": frozenset(),
}


class Step(Struct, frozen=True, omit_defaults=True):
    """A step of a job or composite action. `kind` tells which fields apply."""

    span: Span
    kind: StepKind
    id: str  # starts with "__" where the file gives none
    name: Text | None = None
    condition: Expression | None = None
    env: Node | None = None
    continue_on_error: Node | None = None
    timeout_minutes: Node | None = None
    background: bool = False
    run: Text | None = None
    shell: Text | None = None
    working_directory: Text | None = None
    uses: Scalar | None = None
    action: Reference | None = None
    inputs: Node | None = None  # with:
    targets: tuple[Scalar, ...] = ()  # of wait and cancel
    members: "tuple[Step, ...]" = ()  # of parallel
    # What the user has changed about it, outside its file.
    is_skipped: bool = False
    adaptation: str = ""  # such as "is skipped, by --skip-step lint"

    @property
    def has_own_id(self) -> bool:
        return not self.id.startswith("__")


def flatten(steps: tuple[Step, ...]) -> list[Step]:
    """The steps in order, each parallel group preceded by its members."""
    return [inner for step in steps for inner in (*step.members, step)]


class Job(Struct, frozen=True, omit_defaults=True):
    """A job as written, before its matrix is expanded."""

    id: str
    span: Span  # of its id
    name: Text | None = None
    needs: tuple[Scalar, ...] = ()
    condition: Expression | None = None
    strategy: Node | None = None
    permissions: Node | None = None
    concurrency: Node | None = None
    # Its own or its workflow's; in a JobSpec, else its caller's. Empty if none declares one.
    cache_mode: str = ""
    # A job has either steps ...
    runs_on: Node | None = None
    steps: tuple[Step, ...] = ()
    timeout_minutes: Node | None = None
    cancel_timeout_minutes: Node | None = None
    continue_on_error: Node | None = None
    container: Node | None = None
    services: Node | None = None
    env: Node | None = None
    environment: Node | None = None
    outputs: Node | None = None
    run_defaults: Node | None = None
    # ... or a workflow to call.
    uses: Scalar | None = None
    inputs: Node | None = None  # with:
    secrets: Node | None = None


class Parameter(Struct, frozen=True):
    """An input or secret that a workflow or action declares."""

    name: str
    span: Span
    type: str = "string"
    required: bool = False
    default: Text | None = None
    options: tuple[Scalar, ...] = ()
    description: str = ""
    deprecation: str = ""


class Schedule(Struct, frozen=True):
    cron: Scalar
    timezone: Scalar | None


class Trigger(Struct, frozen=True):
    """One event under `on`, with its settings."""

    event: str
    span: Span
    filters: dict[str, tuple[Scalar, ...]] = {}  # by key: "types", "branches-ignore", ...
    schedules: tuple[Schedule, ...] = ()
    inputs: tuple[Parameter, ...] = ()
    secrets: tuple[Parameter, ...] = ()
    outputs: dict[str, Text] = {}

    def patterns(self, key: str) -> list[str]:
        return [pattern.text for pattern in self.filters.get(key, ())]

    def activity_types(self) -> list[str]:
        """Those that start the workflow. Empty if all do."""
        default = DEFAULT_PULL_REQUEST_TYPES if self.event in PULL_REQUEST_EVENTS else ()
        return self.patterns("types") or list(default)


class Workflow(Struct, frozen=True):
    """A workflow file: its triggers, its jobs, and what they share."""

    source: Source
    root: Mapping  # the whole validated file
    name: str
    run_name: Text | None
    triggers: dict[str, Trigger]
    env: Node | None
    run_defaults: Node | None
    permissions: Node | None
    concurrency: Node | None
    jobs: dict[str, Job]  # by lower-case id, since GitHub ignores its case
    accepted_keys: tuple[Problem, ...] = ()  # a warning for each unknown key that was let through
    pins: Pins = Pins()  # known once its calls are linked

    @property
    def path(self) -> str:
        return self.source.path

    def needed_by(self, job: Job) -> list[Job]:
        return [self.jobs[key] for need in job.needs if (key := need.text.lower()) in self.jobs]

    def ancestors(self, job: Job) -> Iterator[Job]:
        """Every job that `job` needs, directly or through others, starting with its own needs."""
        found: set[str] = set()
        pending = [job]
        while pending:
            for need in self.needed_by(pending.pop()):
                if need.id not in found:
                    found.add(need.id)
                    pending.append(need)
                    yield need

    def in_order(self) -> list[Job]:
        """Each job after those that it needs. Jobs in or behind a cycle are left out."""
        unmet = {job.id: {need.id for need in self.needed_by(job)} for job in self.jobs.values()}
        dependents: dict[str, list[Job]] = {job_id: [] for job_id in unmet}
        for job in self.jobs.values():
            for need in unmet[job.id]:
                dependents[need].append(job)
        ordered = [job for job in self.jobs.values() if not unmet[job.id]]
        for job in ordered:
            for dependent in dependents[job.id]:
                unmet[dependent.id].remove(job.id)
                if not unmet[dependent.id]:
                    ordered.append(dependent)
        return ordered
